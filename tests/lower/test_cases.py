"""The saved models of fixtures/exports give the recorded numbers, or are refused for the recorded reason."""

import pytest

import cases
from judge import ROOT

FOLDERS = sorted(path.parent for path in (ROOT / "fixtures" / "exports").glob("*/case.json"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_case(folder):
    cases.measure(folder)
