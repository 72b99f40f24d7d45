"""Packs what ./dev has built into a wheel that needs nothing of the environment, and prints its path.

usage: make_wheel.py BUILD_FOLDER {cp311,abi3}
"""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

import auditwheel.main
import auditwheel.policy
from auditwheel.libc import Libc
from auditwheel.wheeltools import InWheel
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from pyproject_metadata import StandardMetadata

import licences
import runtime_library

ROOT = Path(__file__).resolve().parent.parent
LIBRARIES = Path(sys.prefix, "lib")
# The name that src/run/session.cpp tries first.
RUNTIME = "libonnxruntime-suture.so"
# These are looked up by name as the program runs.
ENTRY_POINTS = {"PyInit__core", "OrtGetApiBase"}
# The wheel's tag and the module's file, for each ABI.
ABIS = {
    "cp311": ("cp311-cp311", "_core" + sysconfig.get_config_var("EXT_SUFFIX")),
    "abi3": ("cp312-abi3", "_core.abi3.so"),
}


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=sys.stderr)


def only_wheel_in(folder: Path) -> Path:
    [wheel] = folder.glob("*.whl")
    return wheel


def add_package(build: Path, module: str, tree: Path) -> None:
    # ./dev links the built files into the package's folder.
    unwanted = shutil.ignore_patterns("__pycache__", "_core.*", "_command")
    package = shutil.copytree(ROOT / "python" / "suture", tree / "suture", ignore=unwanted)
    shutil.copy(ROOT / "python" / "_suture_command.py", tree)
    for name in (module, "_core.pyi", "_command"):
        shutil.copy(build / "python" / name, package)
    # No file links ONNX Runtime, so auditwheel would not find it.
    run("patchelf", "--set-soname", RUNTIME, shutil.copy(runtime_library.LIBRARY, package / RUNTIME))


def add_metadata(build: Path, tag: str, tree: Path) -> None:
    version = json.loads((build / "meson-info" / "intro-projectinfo.json").read_text())["version"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"] | {"version": version, "dynamic": []}
    folder = tree / f"suture-{version}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_bytes(bytes(StandardMetadata.from_pyproject({"project": project}, ROOT).as_rfc822()))
    (folder / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: suture\nRoot-Is-Purelib: false\nTag: {tag}-linux_x86_64\n"
    )
    scripts = "".join(f"{name} = {function}\n" for name, function in project["scripts"].items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")


def pack(build: Path, abi: str, into: Path) -> Path:
    tag, module = ABIS[abi]
    tree = into / "tree"
    add_package(build, module, tree)
    add_metadata(build, tag, tree)
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", into, tree)
    return only_wheel_in(into)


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

    os.environ["LD_LIBRARY_PATH"] = str(LIBRARIES)
    logging.basicConfig(level=logging.WARNING)
    options = ["--strip", "--zip-compression-level=0"]
    sys.argv = ["auditwheel", "repair", *options, "--wheel-dir", str(into), str(wheel)]
    if auditwheel.main.main():
        sys.exit("auditwheel failed")
    return only_wheel_in(into)


def exported_names(library: Path) -> set[str]:
    with library.open("rb") as file:
        tables = (each for each in ELFFile(file).iter_sections("SHT_DYNSYM") if isinstance(each, SymbolTableSection))
        symbols = (symbol for table in tables for symbol in table.iter_symbols())
        return {symbol.name for symbol in symbols if symbol["st_shndx"] not in ("SHN_UNDEF", "SHN_ABS")}


def make_symbols_private(renaming: Path) -> None:
    """Renames all that the wheel's libraries define.

    A library's own name does not keep it apart from another copy in the process: PyTorch loads libstdc++ for all to
    see, and the loader shares C++'s unique symbols, such as ONNX's registries, even among libraries loaded privately.
    """
    libraries = [path for path in Path().rglob("*") if ".so" in path.suffixes]
    names = set().union(*map(exported_names, libraries)) - ENTRY_POINTS
    renaming.write_text("".join(f"{name} {name}.suture\n" for name in sorted(names)))
    for path in [*libraries, Path("suture", "_command")]:
        run("patchelf", "--rename-dynamic-symbols", renaming, path)


def add_licences() -> None:
    # auditwheel has put a hash into the name of each library.
    bundled = [re.sub(r"-[0-9a-f]{8}(?=\.)", "", path.name) for path in Path("suture.libs").iterdir()]
    [metadata] = Path().glob("*.dist-info")
    licences.collect([*bundled, runtime_library.LIBRARY.name], metadata / "licenses")


def main(build: str, abi: str) -> None:
    with TemporaryDirectory() as scratch:
        whole = add_libraries(pack(Path(build), abi, Path(scratch, "bare")), Path(scratch, "whole"))
        finished = Path(scratch, whole.name)
        with InWheel(whole, finished):
            make_symbols_private(Path(scratch, "renaming.txt"))
            add_licences()
        (ROOT / "dist").mkdir(exist_ok=True)
        print(shutil.move(finished, ROOT / "dist" / finished.name))


if __name__ == "__main__":
    main(*sys.argv[1:])
