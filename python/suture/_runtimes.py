"""Runs ONNX files in the runtimes that people deploy to.

The program `suture` carries a copy of this file and starts it as a script, so it needs only NumPy and the runtime:

    python _runtimes.py RUNTIME[@VERSION] FOLDER

Standard input is a socket. Each byte that arrives on it is a request, and a byte is sent back when FOLDER holds the
answer. `request.json` gives the "model" and the names of its "outputs", and `in.npz` the inputs by name. The results go
to `out.npz`, as out0, out1 and so on. `answer.json` has the runtime's "title", and the "failure" if there was one. A
request without a model only asks whether the runtime is installed.

Some of these packages report usage to their makers. Those parts are switched off, or never imported.
"""

import contextlib
import ctypes
import functools
import importlib
import importlib.metadata
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Feed = dict[str, Any]
Loaded = Callable[[Feed], Sequence[Any]]


def _onnxruntime(path: str, outputs: list[str]) -> Loaded:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(outputs, feed)


@functools.cache
def _qnn_device() -> Any:
    import onnxruntime as ort
    import onnxruntime_qnn as plugin

    ort.disable_telemetry_events()
    ort.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    return next(device for device in ort.get_ep_devices() if device.ep_name == plugin.get_ep_name())


def _qnn(path: str, outputs: list[str]) -> Loaded:
    """Qualcomm's compiler for the Snapdragon 8 Elite, and its emulator. No node may fall back to the CPU."""
    import onnxruntime as ort
    import onnxruntime_qnn as plugin

    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    chip = {"backend_path": plugin.get_qnn_htp_path(), "soc_model": "69", "htp_arch": "79"}
    options.add_provider_for_devices([_qnn_device()], chip)
    session = ort.InferenceSession(path, options, enable_fallback=0)
    return lambda feed: session.run(outputs, feed)


@functools.cache
def _openvino_core() -> Any:
    import openvino

    return openvino.Core()


def _openvino(path: str, _outputs: list[str]) -> Loaded:
    # Unless it is asked for float32, it computes in bfloat16 on some processors.
    compiled = _openvino_core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    kept = {name for port in compiled.inputs for name in port.get_names()}

    def run(feed: Feed) -> list[Any]:
        results = compiled({name: array for name, array in feed.items() if name in kept})
        return [results[port] for port in compiled.outputs]

    return run


def _opencv(path: str, outputs: list[str]) -> Loaded:
    import cv2

    def run(feed: Feed) -> list[Any]:
        net = cv2.dnn.readNetFromONNX(path)
        for name, array in feed.items():
            # Without the wrapper, the last axis of a 3-D array is taken for an image's channels.
            net.setInput(cv2.Mat(array, wrap_channels=False) if array.ndim == 3 else array, name)
        return list(net.forward(outputs))

    return run


def _tract(path: str, _outputs: list[str]) -> Loaded:
    import tract

    model = tract.onnx().load(path)
    names = [model.input_name(k) for k in range(model.input_count())]
    runnable = model.into_model().into_runnable()
    return lambda feed: [result.to_numpy() for result in runnable.run([feed[name] for name in names])]


@contextlib.contextmanager
def _printed_as_cause() -> Iterator[None]:
    """Adds what C code printed last to a RuntimeError, as MNN gives its reasons in no other way."""
    with tempfile.TemporaryFile() as printed:
        saved = os.dup(1)
        os.dup2(printed.fileno(), 1)
        try:
            yield
        except RuntimeError as error:
            ctypes.CDLL(None).fflush(None)
            printed.seek(0)
            lines = printed.read().decode(errors="replace").strip().splitlines()
            raise RuntimeError(" ".join([str(error), *lines[-2:]])) from None
        finally:
            ctypes.CDLL(None).fflush(None)
            os.dup2(saved, 1)
            os.close(saved)


def _mnn(path: str, outputs: list[str]) -> Loaded:
    # The converter's C module is called directly, because importing `MNN.tools` installs a usage logger.
    import _tools
    import MNN
    import numpy as np

    expr, converted = MNN.expr, Path("model.mnn")
    converted.unlink(missing_ok=True)
    with _printed_as_cause():
        _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", path, "--MNNModel", str(converted)])
        if not converted.exists():
            raise RuntimeError("The converter wrote nothing.")

    def variable(array: Any) -> Any:
        dtype, own_dtype = (np.float32, expr.float) if array.dtype.kind == "f" else (np.int32, expr.int)
        return expr.const(np.array(array, dtype, ndmin=1), list(array.shape), expr.NCHW, own_dtype)

    @_printed_as_cause()
    def run(feed: Feed) -> list[Any]:
        manager = MNN.nn.create_runtime_manager(({"backend": 0, "precision": "high", "numThread": 1},))
        module = MNN.nn.load_module_from_file(str(converted), list(feed), outputs, runtime_manager=manager)
        results = [expr.convert(each, expr.NCHW) for each in module.forward([*map(variable, feed.values())])]
        if not results:
            raise RuntimeError("It returned no outputs.")
        return [np.zeros(r.shape) if 0 in r.shape else np.array(r.read()).reshape(r.shape) for r in results]

    return run


@dataclass(frozen=True)
class Runtime:
    title: str
    module: str
    package: str
    load: Callable[[str, list[str]], Loaded]


RUNTIMES = {
    "onnxruntime": Runtime("ONNX Runtime", "onnxruntime", "onnxruntime", _onnxruntime),
    "openvino": Runtime("OpenVINO", "openvino", "openvino", _openvino),
    "opencv": Runtime("OpenCV", "cv2", "opencv-python-headless", _opencv),
    "mnn": Runtime("MNN", "MNN", "MNN", _mnn),
    "tract": Runtime("tract", "tract", "tract", _tract),
    "qnn": Runtime("QNN", "onnxruntime_qnn", "onnxruntime-qnn", _qnn),
}


def _installed(spec: str) -> tuple[Runtime, str]:
    """The runtime, and its title with its version. Raises ImportError unless a fitting version is installed."""
    name, _, wanted = spec.partition("@")
    if name not in RUNTIMES:
        raise ImportError(f"suture cannot start a runtime named {name}. It knows {', '.join(RUNTIMES)}")
    runtime = RUNTIMES[name]
    remedy = f"pip install '{runtime.package}=={wanted}.*'" if wanted else f"pip install {runtime.package}"
    os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "RUST_BACKTRACE": "0"}
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    try:
        module = importlib.import_module(runtime.module)
        importlib.import_module("numpy")
        version = getattr(module, "__version__", None) or importlib.metadata.version(runtime.package)
    except Exception as error:
        raise ImportError(f"{sys.executable} cannot import {runtime.title} ({error}). Install it: {remedy}") from None
    version = version.partition("-")[0]
    if wanted and not f"{version}.".startswith(f"{wanted}."):
        raise ImportError(f"{sys.executable} has {runtime.title} {version}, not {wanted}. Install that: {remedy}")
    return runtime, f"{runtime.title} {version}"


@functools.lru_cache(maxsize=1)
def _loaded(runtime: Runtime, path: str, outputs: tuple[str, ...]) -> Loaded:
    return runtime.load(path, list(outputs))


def _run(runtime: Runtime, model: str, outputs: list[str]) -> None:
    import numpy as np

    with np.load("in.npz") as inputs:
        results = _loaded(runtime, model, tuple(outputs))(dict(inputs))
    tensors = [tensor for each in results for tensor in (each if isinstance(each, list) else [each])]
    arrays: Feed = {f"out{k}": np.asarray(tensor) for k, tensor in enumerate(tensors)}
    np.savez("out.npz", **arrays)


def serve(spec: str, folder: str) -> None:
    installed = functools.cache(_installed)
    while os.read(0, 1):
        answer = {"title": "", "failure": ""}
        try:
            runtime, answer["title"] = installed(spec)
            # Some runtimes leave files in the current folder.
            with contextlib.chdir(folder):
                if request := json.loads(Path("request.json").read_bytes()):
                    _run(runtime, request["model"], request["outputs"])
        except Exception as error:
            answer["failure"] = str(error).strip() or type(error).__name__
        Path(folder, "answer.json").write_text(json.dumps(answer))
        os.write(0, b"\0")


if __name__ == "__main__":
    serve(*sys.argv[1:])
