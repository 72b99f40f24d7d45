"""Every command, script, rule and link in the docs works."""

import re

import pytest

import doc_pages
import judge
from judge import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
# Tests of their own run its recipes, on small models in place of those that they download.
DOWNLOADING = "cookbook.md"
# Its commands read the files that its Python wrote.
CONTINUING = "walkthrough.md"
pytestmark = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_commands(page, tmp_path):
    if page.name == CONTINUING:
        doc_pages.run_python(page, tmp_path)
    doc_pages.run_commands(page, tmp_path)


def test_python(page, tmp_path):
    if page.name != DOWNLOADING:
        doc_pages.run_python(page, tmp_path)


def test_rules(page, tmp_path):
    for rules in doc_pages.blocks(page, "rules"):
        (tmp_path / "page.rules").write_text(rules)
        model = ROOT / "fixtures" / "exports" / "op_deg2rad" / "model.onnx"
        judge.suture("rewrite", model, "--rules", tmp_path / "page.rules", "--dry-run")


def test_targets(page, tmp_path):
    for text in doc_pages.blocks(page, "target"):
        (tmp_path / "page.target").write_text(text)
        judge.suture("targets", tmp_path / "page.target")


def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", doc_pages.prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in doc_pages.anchors(target), f"{path}#{anchor}"
