"""The commands that change nothing. Each takes a Model, or the path of a file that need not even load."""

import json
from tempfile import TemporaryDirectory

from suture import _core
from suture._model import Model, read_options
from suture._paths import Path, native_path
from suture._reports import Difference, Report, Verification, report_of, verification_of
from suture._samples import Samples, sample_files


def _model_file(model: Model | Path, spare: str, *, check: bool = False) -> str:
    """Its path, which is `spare` for one that is only in memory."""
    if not isinstance(model, Model):
        return native_path(model)
    model.save(spare, check=check)
    return native_path(spare)


def check(
    model: Model | Path, *, target: Path | None = None, data_path: Path | None = None, assume_opset: int | None = None
) -> Report:
    """Finds every fault of an ONNX model, and whether `fix` repairs it."""
    if isinstance(model, Model):
        return model.check(target=target)
    return report_of(_core.check(native_path(model), read_options(data_path, assume_opset), native_path(target or "")))


def verify(
    original: Model | Path,
    converted: Model | Path,
    *,
    data: Samples = (),
    rtol: float | None = None,
    atol: float | None = None,
    lossy: bool = False,
    min_cosine: float | None = None,
    min_top1: float | None = None,
    max_divergence: float | None = None,
    seed: int = 0,
    save_mismatch: Path | None = None,
    target: Path | None = None,
    runner: Path | None = None,
    runner_timeout: int = 600,
) -> Verification:
    """Runs both on the same inputs, and compares their outputs. `original` may be a `.pt` or `.pt2` file too.

    With `lossy` or a floor such as `min_cosine`, it measures how close they are, as for a quantized model.

    Each of `data` is one set of inputs, as a dict or an `.npz` file. Without any, inputs are made up. `converted` is
    run by the program `runner` if there is one, and else in the runtime of `target` if that is installed.
    """
    with TemporaryDirectory() as folder:
        options = _core.VerifyOptions()
        options.data, options.lossy = sample_files(data, folder), lossy
        options.min_cosine, options.min_top1, options.max_divergence = min_cosine, min_top1, max_divergence
        options.rtol, options.atol, options.seed = rtol, atol, seed
        options.mismatch_folder = native_path(save_mismatch or "")
        options.target = native_path(target or "")
        options.runner, options.runner_timeout = native_path(runner or ""), runner_timeout
        first = _model_file(original, f"{folder}/original.onnx")
        second = _model_file(converted, f"{folder}/converted.onnx", check=True)
        return verification_of(_core.verify(first, second, options))


def diff(before: Model | Path, after: Model | Path) -> Difference:
    """Compares the structure of two models, whatever their names and the order of their nodes."""
    with TemporaryDirectory() as folder:
        text = _core.diff(_model_file(before, f"{folder}/before.onnx"), _model_file(after, f"{folder}/after.onnx"))
    return Difference(**json.loads(text))


def draw(model: Model | Path, path: Path, *, around: str = "", depth: int = 3) -> None:
    """Writes an `.svg` or `.dot` file of the graph, or of what is within `depth` nodes of `around`, a name."""
    with TemporaryDirectory() as folder:
        _core.draw(_model_file(model, f"{folder}/model.onnx"), native_path(path), _core.DrawOptions(around, depth))
