"""Runs the fuzzers: python -m fuzz.run BUILD [NAME] [SECONDS]

Each goes on from its seeds and from the corpus that earlier runs left in BUILD. With 0 seconds it only tries those.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from fuzz import seeds
from fuzz.seeds import ROOT

FINDINGS = ROOT / "tests" / "fuzz" / "findings"
# Sizes and operator names are interned for good, so a process that went on and on would fill any memory.
RUNS_PER_PROCESS = 200_000
LIMITS = ["-timeout=20", "-malloc_limit_mb=256", "-rss_limit_mb=2048"]
# For the same reason libFuzzer would search for leaks after nearly every input. They are still found at the exit.
LEAKS = "-detect_leaks=0"
SPEED = ["-entropic_scale_per_exec_time=1", "-print_funcs=0"]


@dataclass
class Target:
    seeds: Callable[[], Iterable[bytes]]
    max_length: int
    # The sources whose string literals are its dictionary.
    words_from: list[str]


TARGETS = {
    "onnx": Target(seeds.models, 80_000, ["src/formats/onnx/*.cpp", "src/formats/placeholders/*.cpp"]),
    "infer": Target(seeds.operators, 8192, ["src/analysis/shapes/*.cpp"]),
    "pt2": Target(seeds.programs, 80_000, ["src/formats/pt2/*.cpp"]),
    "pickle": Target(seeds.pickles, 4096, ["src/formats/containers/saved_tensors.cpp"]),
    "torchscript": Target(seeds.scripts, 40_000, ["src/torchscript/helper/archive.cpp", "src/formats/identify.cpp"]),
    "npy": Target(seeds.arrays, 1024, ["src/formats/containers/npz.cpp"]),
    "npz": Target(seeds.array_archives, 4096, ["src/formats/containers/npz.cpp"]),
    "rules": Target(seeds.rules, 4096, ["src/rewrite/language/*.cpp"]),
    "target_file": Target(seeds.target_files, 4096, ["passes/targets/parser.cpp"]),
    "graph_text": Target(seeds.graph_texts, 4096, ["src/ir/text*.cpp", "src/ir/dtype.cpp"]),
    "input_spec": Target(
        seeds.input_specs, 512, ["src/formats/input_spec.cpp", "src/ir/dim/text.cpp", "src/ir/dtype.cpp"]
    ),
    "literal": Target(seeds.literals, 256, ["passes/edit/literal.cpp"]),
    "einsum": Target(seeds.equations, 48, ["passes/lower/aten/einsum.cpp"]),
}


def dictionary(name: str) -> str:
    sources = (path.read_text() for pattern in TARGETS[name].words_from for path in ROOT.glob(pattern))
    literals = {word for text in sources for word in re.findall(r'(?<!include )"[!#-\[\]-z|~]{1,60}"', text)}
    return "\n".join(sorted(literals))


def fuzz(build: Path, name: str, seconds: int, scratch: Path) -> bool:
    """Whether it found nothing."""
    kept = build / "fuzz" / name
    corpus, log, first, words = kept / "corpus", kept / "log", scratch / "seeds", scratch / "words"
    corpus.mkdir(parents=True, exist_ok=True)
    first.mkdir()
    seeds.write(TARGETS[name].seeds(), first)
    folders = [corpus, first, *FINDINGS.glob(name)]
    words.write_text(dictionary(name))
    program = build / "tests" / "fuzz" / f"fuzz-{name}"
    options = [*LIMITS, LEAKS, *SPEED, f"-max_len={TARGETS[name].max_length}"]
    options += [f"-dict={words}", f"-artifact_prefix={kept}/"]
    environment = os.environ | {"TMPDIR": str(scratch)}
    deadline, executions = time.monotonic() + seconds, 0
    while True:
        left = max(round(deadline - time.monotonic()), 1)
        length = [f"-runs={RUNS_PER_PROCESS if seconds else 0}", f"-max_total_time={left}"]
        with log.open("w") as output:
            done = subprocess.run([program, *options, *length, *folders], stderr=output, env=environment)
        said = log.read_text(errors="replace")
        if done.returncode != 0:
            print(re.split(r"^#\d+\t.*\n", said, flags=re.MULTILINE)[-1], file=sys.stderr)
            print(f"{name}: a finding. To see it again: {program} FILE", file=sys.stderr)
            return False
        runs, edges = re.findall(r"#(\d+)\tDONE +cov: (\d+)", said)[-1]
        executions += int(runs)
        if time.monotonic() >= deadline:
            print(f"{name}: no finding in {executions:,} executions, which reached {int(edges):,} edges", flush=True)
            return True


def main(build: str, *arguments: str) -> int:
    names = [each for each in arguments if not each.isdigit()] or list(TARGETS)
    seconds = next((int(each) for each in arguments if each.isdigit()), 600)
    if unknown := set(names) - set(TARGETS):
        print(f"There is no fuzzer {', '.join(unknown)}. There are: {', '.join(TARGETS)}.", file=sys.stderr)
        return 2
    status = 0
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            status |= not fuzz(Path(build), name, seconds, Path(scratch))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
