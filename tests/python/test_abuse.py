"""No sequence of calls crashes the interpreter."""

import os
import subprocess
import sys

from judge import ROOT


def test_random_calls():
    environment = os.environ | {"PYTHONPATH": f"{ROOT / 'python'}:{ROOT / 'tests/support'}", "MALLOC_PERTURB_": "165"}
    command = [sys.executable, "-X", "faulthandler", ROOT / "tests/python/abuse.py", "0", "200"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    succeeded, checked = map(int, done.stdout.split())
    assert succeeded > 4000 and checked > 50
