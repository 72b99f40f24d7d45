import pytest

from edited import Editing


@pytest.fixture
def edit(tmp_path):
    return Editing(tmp_path)
