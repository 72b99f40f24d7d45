"""The commands that change nothing. Each takes a Model, or the path of a file that need not even load."""

import json
import os
from collections.abc import Iterable, Mapping
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from suture import _core
from suture._model import Model, read_options
from suture._paths import Path, native_path
from suture._reports import Difference, Report, Verification, report_of, verification_of

Sample = Path | Mapping[str, ArrayLike]


def _model_file(model: Model | Path, spare: str, *, check: bool = False) -> str:
    """Its path, which is `spare` for one that is only in memory."""
    if not isinstance(model, Model):
        return native_path(model)
    model.save(spare, check=check)
    return native_path(spare)


def _sample_file(sample: Sample, spare: str) -> str:
    if not isinstance(sample, Mapping):
        return native_path(sample)
    arrays: dict[str, Any] = dict(sample)
    np.savez(spare, **arrays)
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
    data: Sample | Iterable[Sample] = (),
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    save_mismatch: Path | None = None,
) -> Verification:
    """Runs both on the same inputs, and compares their outputs. `original` may be a `.pt` or `.pt2` file too.

    Each of `data` is one set of inputs, as a dict or an `.npz` file. Without any, inputs are made up.
    """
    samples: Iterable[Any] = [data] if isinstance(data, str | os.PathLike | Mapping) else data
    with TemporaryDirectory() as folder:
        options = _core.VerifyOptions()
        options.data = [_sample_file(each, f"{folder}/data{number}.npz") for number, each in enumerate(samples)]
        options.rtol, options.atol, options.seed = rtol, atol, seed
        options.mismatch_folder = native_path(save_mismatch or "")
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
