import pytest

from repairing import Repairing


@pytest.fixture
def repair(tmp_path):
    return Repairing(tmp_path)
