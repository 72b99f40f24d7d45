"""Install the package as users do, and try it outside the checkout.

Each setting is a fresh virtual environment:

  bare    the wheel, with no PyTorch
  torch   the wheel, beside another PyTorch release and pip's onnx and onnxruntime
  git     pip install git+file://THIS_CLONE, over the project's environment; it takes what is committed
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

ROOT = Path(__file__).resolve().parent.parent
SETTINGS = ["bare", "torch", "git"]
TRACED = "fixtures/exports/core_attention_pt/model.pt"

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


class Installation:
    def __init__(self, folder: Path, python: str, *, sees_its_packages: bool = False) -> None:
        self.folder, self.failures = folder, 0
        shared = ["--system-site-packages"] if sees_its_packages else []
        subprocess.run([python, "-m", "venv", *shared, folder / "venv"], check=True)
        shutil.copytree(ROOT / "fixtures", folder / "fixtures")
        ours = ("PYTHONPATH", "CONDA_PREFIX", "CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "SUTURE_TORCH_HELPER")
        self.environment = {name: value for name, value in os.environ.items() if name not in ours}
        self.environment |= {"PATH": f"{folder}/venv/bin:{os.defpath}", "SUTURE": f"{folder}/venv/bin/suture"}

    def step(self, title: str, *words: str | Path, status: int = 0, says: str = "") -> None:
        start = time.monotonic()
        done = subprocess.run(words, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        said = done.stdout + done.stderr
        passed = done.returncode == status and says in said
        print(f"  {'ok  ' if passed else 'FAIL'} {title} ({time.monotonic() - start:.0f} s)", flush=True)
        if not passed:
            self.failures += 1
            print(said[-6000:], flush=True)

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
        commands = re.sub(r"^\./dev (?!run).*", "", commands, flags=re.M).replace("./dev run", "suture")
        self.step(
            f"the commands of {name}", "sh", "-ec", re.sub(r"# exits (\d)$", r"|| [ $? = \1 ]", commands, flags=re.M)
        )
        self.script(f"the Python of {name}", code)

    def tests(self, *patterns: str) -> None:
        """The checkout's tests, without its package on the path."""
        files = [file for pattern in patterns for file in sorted((ROOT / "tests").glob(pattern))]
        options = ["-o", "pythonpath=tests/support bench", "-p", "no:cacheprovider", "--tb=short"]
        self.step(f"tests/{', '.join(patterns)}", "python", "-m", "pytest", *options, *files)

    def beside_torch(self) -> None:
        self.page("README.md")
        self.step("a TorchScript file", "suture", "export", TRACED, "-o", "traced.onnx", "--verify")
        for order in (["suture", "torch", "onnx", "onnxruntime"], ["torch", "onnxruntime", "onnx", "suture"]):
            self.script(f"import {', '.join(order)}", NEIGHBOURS, *order)


def try_bare(folder: Path, options: argparse.Namespace) -> Installation:
    installed = Installation(folder, options.python)
    installed.install(options.wheel)
    installed.page("docs/guide/installing.md")
    installed.step(
        "a TorchScript file is refused", "suture", "export", TRACED, "-o", "no.onnx", status=3, says="pip install"
    )
    return installed


def try_torch(folder: Path, options: argparse.Namespace) -> Installation:
    has_torch = os.access(options.torch, os.X_OK)
    installed = Installation(folder, options.torch if has_torch else options.python, sees_its_packages=has_torch)
    torch = [] if has_torch else [f"torch=={options.torch}"]
    installed.install(options.wheel, *torch, "diffusers", "onnx", "onnxruntime", "pytest")
    installed.beside_torch()
    installed.tests("python/test_export*.py")
    installed.tests("formats/test_torchscript.py", "rewrite/test_rewrite_torchscript.py")
    return installed


def try_git(folder: Path, options: argparse.Namespace) -> Installation:
    installed = Installation(folder, sys.executable, sees_its_packages=True)
    installed.install("--no-build-isolation", f"git+file://{ROOT}")
    installed.page("docs/guide/installing.md")
    installed.step("pip uninstall", "pip", "uninstall", "--yes", "suture")
    installed.install(f"git+file://{ROOT}")
    installed.beside_torch()
    return installed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("settings", nargs="*", default=SETTINGS, metavar="SETTING", help="all, if none is given")
    parser.add_argument("--wheel", type=lambda path: Path(path).resolve(), help="one that is built already")
    parser.add_argument("--python", default=sys.executable, help="the interpreter under the wheel's environments")
    parser.add_argument("--torch", default="2.6.0", help="the release to install, or an interpreter that has one")
    options = parser.parse_args()
    if unknown := set(options.settings) - set(SETTINGS):
        parser.error(f"there is no setting {unknown.pop()}")
    if options.wheel is None and options.settings != ["git"]:
        options.wheel = Path(subprocess.check_output([ROOT / "dev", "wheel"], text=True).splitlines()[-1])

    failures = 0
    for setting in options.settings:
        print(setting, flush=True)
        with TemporaryDirectory() as folder:
            failures += {"bare": try_bare, "torch": try_torch, "git": try_git}[setting](Path(folder), options).failures
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
