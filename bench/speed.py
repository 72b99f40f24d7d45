"""Every measure of speed and memory, as the tables of docs/reference/speed.md: speed.py [peers|scale|large|runtime]...

Exits with 1 if a figure falls short of its target. Needs 16 GB of free disk in $TMPDIR.
"""

import os
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

import speed_beside_peers
import speed_of_results
import speed_on_large_weights
import speed_with_size
from timing import print_table

TABLES = {
    "peers": speed_beside_peers,
    "scale": speed_with_size,
    "large": speed_on_large_weights,
    "runtime": speed_of_results,
}
PEERS = ("torch", "onnxruntime", "onnxscript", "onnxslim", "onnxsim")


def main() -> int:
    if not set(sys.argv[1:]) <= set(TABLES):
        sys.exit(__doc__)
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} cores of {named[1] if named else platform.machine()}")
    print(", ".join(f"{name} {version(name)}" for name in PEERS))
    short = []
    for name in sys.argv[1:] or TABLES:
        short += print_table(TABLES[name].HEADS, TABLES[name].rows())
    print("\nshort of target:", "; ".join(short) or "none")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
