"""The arguments of `torch.onnx.export`, old and new, that need checking or have no counterpart here."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from suture import FileError, UsageError, _core
from suture._paths import Path, native_path

_OLDEST_OPSET, _NEWEST_OPSET = 11, 27

# These steer PyTorch's own exporters, and say nothing of the model to be written.
_WITHOUT_EFFECT = {
    *("fallback", "example_outputs", "strip_doc_string", "enable_onnx_checker", "_retain_param_name"),
    *("artifacts_dir", "aten", "export_raw_ir"),
}
_NOT_DONE = {
    "custom_translation_table": "it holds ONNX Script functions. Pass your lowerings in rules=",
    "export_modules_as_functions": "the model is written as one graph",
    "report": "what was done is in the result's `report`",
    "profile": "use a Python profiler",
    "dump_exported_program": "save it with torch.export.save",
}


def check_others(others: Mapping[str, Any], warnings: list[str]) -> None:
    for name, value in others.items():
        if name in _NOT_DONE and value:
            warnings.append(f"{name} is ignored: {_NOT_DONE[name]}.")
        elif name not in _NOT_DONE and name not in _WITHOUT_EFFECT:
            raise TypeError(f"export() got an unexpected keyword argument {name!r}")


def opset(version: Any, target: Path | None, warnings: list[str]) -> int:
    """Raises for a mistake in the target too, before the model is captured."""
    preferred: int = _core.describe_target(native_path(target or "")).opset
    if version is None:
        return preferred
    if not hasattr(version, "__index__") or not 0 < version <= _NEWEST_OPSET:
        raise UsageError(f"opset_version={version!r}: choose one from {_OLDEST_OPSET} to {_NEWEST_OPSET}")
    if version < _OLDEST_OPSET:
        warnings.append(
            f"The model has opset {_OLDEST_OPSET}, not {version}, as that is the oldest that suture writes."
        )
    return max(int(version), _OLDEST_OPSET)


def training_mode(training: Any) -> bool | None:
    """Whether to export for training; None for as the module is."""
    modes = {"EVAL": False, "TRAINING": True, "PRESERVE": None}
    if training is None or isinstance(training, bool):
        return bool(training)
    if getattr(training, "name", None) not in modes:
        raise UsageError(f"training={training!r}: pass a {torch.onnx.TrainingMode.__name__} of torch.onnx")
    return modes[training.name]


def names(given: Iterable[str] | str | None, parameter: str) -> list[str]:
    listed = [] if given is None else [given] if isinstance(given, str) else list(given)
    for name in listed:
        if not isinstance(name, str) or not name.strip() or listed.count(name) > 1:
            raise UsageError(f"{parameter} has {name!r}, but each must be a string of its own")
    return listed


def is_line(assumption: str) -> bool:
    return bool(re.fullmatch(r".+:\d+", assumption))


def check_destination(f: Any) -> None:
    """A capture may take minutes, so a mistyped path is refused before it."""
    if isinstance(f, str | bytes | os.PathLike):
        path = os.fsdecode(f)
        if not path or os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
            raise FileError(f"cannot write {path!r}: give the path of a file in a folder that exists")
    elif f is not None and (not hasattr(f, "write") or hasattr(f, "encoding")):
        raise UsageError("f is a path, a file that is open for writing bytes, or None")
