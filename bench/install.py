"""Install the package as users do, and try it outside the checkout.

Each setting is a fresh virtual environment, with torch, onnx and onnxruntime from PyPI:

  3.11, 3.13   the wheel for that Python, first without PyTorch; any later version may be named too
  git          pip install git+file://THIS_CLONE, which builds what is committed
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from speed_on_large_weights import MOST_MIB, LargeFile

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = ["3.11", "3.13", "git"]
TRACED = "fixtures/exports/core_attention_pt/model.pt"
# Later releases report usage.
ONNXRUNTIME = "onnxruntime<1.27"
# What ./dev sets.
OURS = ("PYTHONPATH", "CONDA_PREFIX", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "SUTURE", "CCACHE_")
CONDA = Path(shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda") or "conda")

NEIGHBOURS = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
import numpy, onnx, onnxruntime, suture, torch
layer, x = torch.nn.Linear(3, 2), torch.randn(4, 3)
suture.export(layer, (x,), "layer.onnx", input_names=["x"])
proto = suture.load(onnx.shape_inference.infer_shapes(onnx.load("layer.onnx"))).to_proto()
onnx.checker.check_model(proto, full_check=True)
for results in (
    onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x.numpy()}),
    suture.Session("layer.onnx").run({"x": x.numpy()}),
):
    numpy.testing.assert_allclose(results[0], layer(x).detach().numpy(), atol=1e-5)
"""

SAME_VERSION = """
import importlib.metadata, subprocess, suture
printed = subprocess.check_output(["suture", "--version"], text=True).split()[-1]
assert printed == suture.__version__ == importlib.metadata.version("suture")
"""


class Installation:
    def __init__(self, folder: Path, version: str) -> None:
        self.folder, self.failures = folder, 0
        base = ["--prefix", str(folder / "python"), "--channel", "conda-forge", "--override-channels"]
        subprocess.run([CONDA, "create", "--quiet", "--yes", *base, f"python={version}"], check=True)
        subprocess.run([folder / "python/bin/python", "-m", "venv", folder / "venv"], check=True)
        shutil.copytree(ROOT / "fixtures", folder / "fixtures")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(OURS)}
        self.environment["PATH"] = f"{folder}/venv/bin:{os.defpath}:{CONDA.parent}"
        self.environment["SUTURE"] = f"{folder}/venv/bin/suture"

    def step(self, title: str, *words: str | Path, status: int = 0, says: str = "") -> None:
        start = time.monotonic()
        done = subprocess.run(words, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        said = done.stdout + done.stderr
        passed = done.returncode == status and says in said
        self.record(f"{title} ({time.monotonic() - start:.0f} s)", passed)
        if not passed:
            print(said[-6000:], flush=True)

    def record(self, title: str, passed: bool) -> None:
        print(f"  {'ok  ' if passed else 'FAIL'} {title}", flush=True)
        self.failures += not passed

    def install(self, *words: str | Path) -> None:
        self.step(
            f"pip install {' '.join(word.name if isinstance(word, Path) else word for word in words)}",
            "pip",
            "install",
            *words,
        )

    def script(self, title: str, text: str, *words: str) -> None:
        # A file, since TorchScript needs the source.
        (self.folder / "script.py").write_text(text)
        self.step(title, "python", "script.py", *words)

    def page(self, name: str) -> None:
        text = (ROOT / name).read_text()
        commands, code = (
            "\n".join(re.findall(rf"^```{kind}\n(.*?)^```", text, re.M | re.S)) for kind in ("sh", "python")
        )
        commands = re.sub(r"^(\./dev (?!run)|pip install).*", "", commands, flags=re.M).replace("./dev run", "suture")
        self.step(
            f"the commands of {name}", "sh", "-ec", re.sub(r"# exits (\d)$", r"|| [ $? = \1 ]", commands, flags=re.M)
        )
        self.script(f"the Python of {name}", code)

    def tests(self, *patterns: str) -> None:
        """The checkout's tests, without its package on the path."""
        files = [file for pattern in patterns for file in sorted((ROOT / "tests").glob(pattern))]
        options = ["-o", "pythonpath=tests/support bench", "-p", "no:cacheprovider", "--tb=short"]
        self.step(f"tests/{', '.join(patterns)}", "python", "-m", "pytest", *options, *files)

    def without_torch(self) -> None:
        self.script("the versions agree", SAME_VERSION)
        self.page("docs/guide/installing.md")
        refused = ["suture", "export", TRACED, "-o", "no.onnx"]
        self.step("a TorchScript file is refused", *refused, status=3, says="pip install")

    def on_oldest_glibc(self) -> None:
        """The compiler's sysroot has a whole glibc of the release that the wheel's name promises."""
        [glibc] = Path(sys.prefix).glob("*/sysroot/lib64")
        [program] = self.folder.glob("venv/lib/*/site-packages/suture/_command")
        # The wheel leaves libgcc and zlib to the system, and this system's need a newer glibc.
        loader = [f"{glibc}/ld-linux-x86-64.so.2", "--library-path", f"{glibc}:{sys.prefix}/lib"]
        model = "fixtures/damaged/unsorted_nodes/model.onnx"
        self.step("the command starts on the oldest glibc", *loader, program, "fix", model, "-o", "old.onnx")

    def export_large_file(self) -> None:
        with TemporaryDirectory() as folder:
            cost = LargeFile.write("pt", Path(folder)).export(self.environment["SUTURE"], self.environment)
        self.record(f"a 5 GB .pt file in {cost.mib:.0f} MiB", cost.mib < MOST_MIB)

    def with_torch(self, options: argparse.Namespace) -> None:
        self.page("README.md")
        self.step("a TorchScript file", "suture", "export", TRACED, "-o", "traced.onnx", "--verify")
        for order in (["suture", "torch", "onnx", "onnxruntime"], ["torch", "onnxruntime", "onnx", "suture"]):
            self.script(f"import {', '.join(order)}", NEIGHBOURS, *order)
        if options.tests:
            self.install("diffusers", "pytest")
            self.tests("python/test_export*.py")
            self.tests("formats/test_torchscript.py", "rewrite/test_rewrite_torchscript.py")


def try_wheel(installed: Installation, options: argparse.Namespace) -> None:
    built = subprocess.check_output([ROOT / "dev", "wheel", installed.folder / "venv/bin/python"], text=True)
    installed.install(Path(built.splitlines()[-1]))
    installed.without_torch()
    installed.on_oldest_glibc()
    installed.install(options.torch, "onnx", ONNXRUNTIME)
    installed.with_torch(options)
    installed.export_large_file()


def try_git(installed: Installation, options: argparse.Namespace) -> None:
    installed.install(options.torch, "onnx", ONNXRUNTIME)
    installed.install(f"git+file://{ROOT}")
    installed.script("the versions agree", SAME_VERSION)
    installed.with_torch(options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", default=SETTINGS, metavar="SETTING", help="all three, if none is given")
    parser.add_argument("--torch", default="torch", help="what pip installs as PyTorch, such as torch==2.6.0")
    parser.add_argument("--tests", action="store_true", help="also run the tests of suture.export and of .pt files")
    options = parser.parse_args()
    if unknown := [each for each in options.settings if not re.fullmatch(r"git|3\.\d+", each)]:
        parser.error(f"there is no setting {unknown[0]}")

    failures = 0
    for setting in options.settings:
        print(setting, flush=True)
        with TemporaryDirectory() as folder:
            installed = Installation(Path(folder), "3.12" if setting == "git" else setting)
            (try_git if setting == "git" else try_wheel)(installed, options)
            failures += installed.failures
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
