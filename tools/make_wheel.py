"""Builds a wheel that needs nothing of the environment it was built in.

usage: ./dev wheel [PYTHON]

PYTHON is the interpreter that the wheel is for; by default, the environment's.
"""

import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import auditwheel.main
import auditwheel.policy
from auditwheel.libc import Libc
from auditwheel.wheeltools import InWheel
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

import runtime_library

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = Path(sys.prefix, "lib")
# The name that src/run/session.cpp tries first.
RUNTIME = "libonnxruntime-suture.so"
# These are looked up by name as the program runs.
ENTRY_POINTS = {"PyInit__core", "OrtGetApiBase"}


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=sys.stderr)


def only_wheel_in(folder: Path) -> Path:
    [wheel] = folder.glob("*.whl")
    return wheel


def build(python: str | None, into: Path) -> Path:
    pip = [sys.executable, "-m", "pip", *(["--python", python] if python else [])]
    # Another Python lacks the tools, so pip fetches them.
    isolation = [] if python else ["--no-build-isolation"]
    os.environ.setdefault("CXX", "ccache g++")
    jobs = os.environ.get("JOBS", str(os.cpu_count()))
    run(*pip, "wheel", "--quiet", "--no-deps", *isolation, f"-Ccompile-args=-j{jobs}", "--wheel-dir", into, ROOT)
    return only_wheel_in(into)


def add_runtime(wheel: Path) -> None:
    """No file links ONNX Runtime, so auditwheel would not find it."""
    with InWheel(wheel, wheel):
        copy = shutil.copy(runtime_library.LIBRARY, Path("suture", RUNTIME))
        run("patchelf", "--set-soname", RUNTIME, copy)


def add_libraries(wheel: Path, into: Path) -> Path:
    """auditwheel counts on the system's libstdc++, which is older than ours on most systems."""
    files = auditwheel.policy._POLICY_JSON_MAP
    policies = json.loads(files[Libc.GLIBC].read_text())
    for policy in policies:
        policy["lib_whitelist"] = [name for name in policy["lib_whitelist"] if not name.startswith("libstdc++")]
        for versions in policy["symbol_versions"].values():
            del versions["GLIBCXX"], versions["CXXABI"]
    files[Libc.GLIBC] = wheel.with_name("policies.json")
    files[Libc.GLIBC].write_text(json.dumps(policies))

    os.environ["AUDITWHEEL_LD_LIBRARY_PATH"] = str(LIBRARIES)
    logging.basicConfig(level=logging.WARNING)
    # The start-up code of conda's compiler asks for x86-64-v2.
    options = ["--strip", "--disable-isa-ext-check", "--zip-compression-level=0"]
    sys.argv = ["auditwheel", "repair", *options, "--wheel-dir", str(into), str(wheel)]
    if auditwheel.main.main():
        sys.exit("auditwheel failed")
    return only_wheel_in(into)


def exported_names(library: Path) -> set[str]:
    with library.open("rb") as file:
        tables = (each for each in ELFFile(file).iter_sections("SHT_DYNSYM") if isinstance(each, SymbolTableSection))
        symbols = (symbol for table in tables for symbol in table.iter_symbols())
        return {symbol.name for symbol in symbols if symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")}


def make_symbols_private(wheel: Path, result: Path) -> None:
    """Renames all that the wheel's libraries define.

    A library's own name does not keep it apart from another copy in the process: PyTorch loads libstdc++ for all to
    see, and the loader shares C++'s unique symbols, such as ONNX's registries, even among libraries loaded privately.
    """
    renaming = wheel.with_name("renaming.txt")
    with InWheel(wheel, result):
        libraries = [path for path in Path().rglob("*") if ".so" in path.suffixes]
        names = set().union(*map(exported_names, libraries)) - ENTRY_POINTS
        renaming.write_text("".join(f"{name} {name}.suture\n" for name in sorted(names)))
        for path in [*libraries, Path("suture", "_command")]:
            run("patchelf", "--rename-dynamic-symbols", renaming, path)


def main(python: str | None = None) -> None:
    with TemporaryDirectory() as scratch:
        bare = build(python, Path(scratch, "bare"))
        add_runtime(bare)
        whole = add_libraries(bare, Path(scratch, "whole"))
        private = Path(scratch, whole.name)
        make_symbols_private(whole, private)
        (ROOT / "dist").mkdir(exist_ok=True)
        print(shutil.move(private, ROOT / "dist" / private.name))


if __name__ == "__main__":
    main(*sys.argv[1:])
