"""Installs the runtimes that targets are tested in, and runs models in them.

usage: runtimes.py [NAME...]
Each goes into a folder of its own in the user's cache, since two versions of one package cannot share an environment.
Their dependencies are left out, and with them the packages that report usage.
"""

import fcntl
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Self

import numpy as np
import onnx

from judge import ROOT, Array, Fault

HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "suture-runtimes")
# By the name that `--target` takes.
PACKAGES = {
    "onnxruntime@1.15": ["onnxruntime==1.15.1", "numpy==1.26.4"],
    "openvino": ["openvino==2026.5.1"],
    "opencv@5": ["opencv-python-headless==5.1.0.95"],
    "mnn": ["MNN==3.6.1"],
    "tract": ["tract==0.23.9"],
    "opencv@4": ["opencv-python-headless==4.14.0.94"],
    "qnn": ["onnxruntime-qnn==2.7.0"],
}
# QNN's licence is not an open one, so it is installed only by those who name it.
OPEN = [name for name in PACKAGES if name != "qnn"]
# These are given models of fixed sizes.
FIXED_SIZES = {"opencv@4", "tract", "qnn"}
# The least that a runtime's precision needs.
TOLERANCES = {"qnn": 2e-2}


def installed(name: str) -> Path:
    """The runtime's folder, which is filled on first use."""
    folder = HOME / name
    records = [folder / f"{each.lower().replace('-', '_').replace('==', '-')}.dist-info" for each in PACKAGES[name]]
    HOME.mkdir(parents=True, exist_ok=True)
    with (HOME / f"{name}.lock").open("w") as lock:
        # Tests run side by side.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not all(map(Path.exists, records)):
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "--target", str(folder)]
            subprocess.run([*pip, *PACKAGES[name]], check=True)
    return folder


class Runtime:
    """A runtime in a process of its own, which serves many models and is started again after a crash."""

    def __init__(self, name: str, seconds: int = 180):
        self.name, self._seconds = name, seconds
        self._scratch = tempfile.TemporaryDirectory()
        self._folder = Path(self._scratch.name)
        self._start()
        self.title = self._ask({})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._scratch.cleanup()

    def run(self, model: Path, feed: dict[str, Array]) -> list[Array]:
        """A model stays loaded until one with another path is run. Raises a Fault: `invalid` or `crash`."""
        np.savez(self._folder / "in.npz", allow_pickle=False, **feed)
        outputs = [output.name for output in onnx.load(model, load_external_data=False).graph.output]
        self._ask({"model": str(model.absolute()), "outputs": outputs})
        with np.load(self._folder / "out.npz") as results:
            return [results[f"out{k}"] for k in range(len(results.files))]

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        command = [sys.executable, "-P", str(ROOT / "python/suture/_runtimes.py"), self.name, str(self._folder)]
        environment = os.environ | {"PYTHONPATH": str(installed(self.name))}
        with theirs:
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=quiet, stderr=quiet, env=environment
            )

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _ask(self, request: dict[str, object]) -> str:
        (self._folder / "request.json").write_text(json.dumps(request))
        self._socket.send(b"\0")
        is_in_time = bool(select.select([self._socket], [], [], self._seconds)[0])
        if not is_in_time or not self._socket.recv(1):
            self._stop()
            self._start()
            raise Fault("crash", "the runtime crashed" if is_in_time else f"no answer in {self._seconds} s")
        answer = json.loads((self._folder / "answer.json").read_text())
        if answer["failure"]:
            raise Fault("invalid", answer["failure"])
        return str(answer["title"])


def compare(got: list[Array], expected: list[Array], rtol: float, atol: float) -> None:
    """By value: a runtime may narrow integers, and one without scalars or vectors may pad their shapes with 1s.

    `atol` is for results of about 1, and grows with the largest.
    """
    if len(got) != len(expected):
        raise Fault("wrong", f"{len(got)} outputs, expected {len(expected)}")
    for k, (a, b) in enumerate(zip(got, expected, strict=True)):
        if a.shape != b.shape and (b.ndim > 1 or a.squeeze().shape != b.squeeze().shape):
            raise Fault("wrong", f"output {k} has shape {list(a.shape)}, expected {list(b.shape)}")
        rounds = b.dtype.kind == "f"
        a, b = a.reshape(b.shape).astype(float), b.astype(float)
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        if not np.allclose(a, b, rtol * rounds, atol * scale * rounds, equal_nan=True):
            raise Fault("wrong", f"output {k} differs by {np.abs(a - b).max():.3g}, where the largest is {scale:.3g}")


if __name__ == "__main__":
    for each in sys.argv[1:] or OPEN:
        installed(each)
