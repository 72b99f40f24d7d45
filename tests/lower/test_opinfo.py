"""A seeded slice of PyTorch's operator database. `./dev bench opsuite` runs the whole."""

import random

import pytest

from captures import Captures
from opsuite import Suite

SLICE = 30

# Entries of the slices that suture is known to refuse, with its reason.
REFUSED = {}


@pytest.mark.parametrize(("route", "dynamic"), [("pt2", False), ("pt", False), ("pt", True)])
def test_slice(route, dynamic):
    suite = Suite(route, Captures("float32", seed=0), dynamic=dynamic)
    entries = random.Random(f"{route} {dynamic}").sample(suite.captures.entries(), SLICE)
    verdicts = {entry: suite.measure(entry) for entry in entries}
    failures = [
        f"{entry}: {verdict}: {note}"
        for entry, (verdict, note) in verdicts.items()
        if verdict not in ("pass", "skip", "uncaptured") and not (verdict == "refused" and entry in REFUSED)
    ]
    assert not failures, "\n".join(failures)
    assert sum(verdict == "pass" for verdict, _ in verdicts.values()) > SLICE / 2
