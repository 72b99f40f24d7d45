"""smoke.txt lists the Python tests of `./dev test --quick`."""

from judge import ROOT


def test_every_listed_test_exists():
    """Without this, only the quick run would notice that one was renamed."""
    for line in (ROOT / "tests" / "smoke.txt").read_text().splitlines():
        path, _, test = line.partition("::")
        assert f"def {test.partition('[')[0]}" in (ROOT / path).read_text(), line
