"""Wall time and peak memory of a whole process."""

import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import judge

Row = tuple[Sequence[object], bool]  # the cells, and whether they meet the target

GELU = "gelu: Mul(Mul(x, Add(Erf(Div(x, ~1.41421356)), 1)), 0.5) => Gelu(x);\n"


@dataclass(order=True)
class Cost:
    seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:.0f} MiB"


def timed(command: Sequence[object], folder: Path) -> Cost:
    """The best of three runs, or one that takes over five seconds. The command writes out.onnx in `folder`."""
    runs: list[Cost] = []
    while len(runs) < 3 and not (runs and runs[0].seconds > 5):
        for old in folder.glob("out.onnx*"):
            old.unlink()
        # A child of this process would start with this process's peak as its own, so GNU time stands between.
        measured = ["time", "--format=%M", "--output=kib", *map(str, command)]
        started = time.perf_counter()
        done = subprocess.run(measured, cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - started
        if done.returncode:
            raise judge.Fault("refused", done.stderr)
        runs.append(Cost(seconds, int((folder / "kib").read_text()) / 1024))
    return min(runs)


def timed_with_helpers(command: Sequence[object], folder: Path, environment: Mapping[str, str] | None = None) -> Cost:
    """One run. Its memory is the largest sum of the peaks of processes that are alive together, sampled every 10 ms.

    `timed` gives only the peak of the largest process.
    """
    with tempfile.TemporaryFile("w+") as log:
        started, kib = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), cwd=folder, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            kib = max(kib, peak_kib_with_descendants(process.pid))
            time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            raise judge.Fault("refused", log.read())
        return Cost(time.perf_counter() - started, kib / 1024)


def peak_kib_with_descendants(pid: int) -> int:
    folder, kib = Path(f"/proc/{pid}"), 0
    # A process may end at any moment.
    with suppress(FileNotFoundError, ProcessLookupError):
        kib += sum(map(int, re.findall(r"VmHWM:\s*(\d+)", (folder / "status").read_text())))
        for thread in (folder / "task").iterdir():
            kib += sum(peak_kib_with_descendants(int(child)) for child in (thread / "children").read_text().split())
    return kib


def timed_suture(command: str, model: Path, *flags: object) -> Cost:
    return timed([judge.program(), command, model.name, "-o", "out.onnx", *flags], model.parent)


def rule_file(folder: Path, text: str = GELU) -> list[object]:
    """The flags that pass `text` as rules."""
    (folder / "bench.rules").write_text(text)
    return ["--rules", folder / "bench.rules"]


def print_table(heads: Sequence[str], rows: Iterable[Row]) -> list[str]:
    """In Markdown, each row as soon as it is measured. Gives the first cell of those that miss their target."""
    print(f"\n| {' | '.join(heads)} |\n|{'---|' * len(heads)}")
    short = []
    for cells, meets_target in rows:
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
        if not meets_target:
            short.append(str(cells[0]))
    return short
