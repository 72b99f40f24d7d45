"""Turns PyTorch models and broken ONNX files into standard ONNX, and rewrites graphs by script."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from suture import _core, _torch
from suture._errors import Decline, Error, FileError, ModelError, StaleHandleError, UsageError
from suture._files import check, diff, draw, verify
from suture._graph import AttributeReference, Graph, Match, Node, Value
from suture._model import Model, convert, load
from suture._reports import (
    Difference,
    Fault,
    Mismatch,
    Report,
    RewriteReport,
    RuleMatch,
    RuleMiss,
    Similarity,
    Verification,
)
from suture._rules import Builder, Operand, Rule, lowering, rule
from suture._session import Port, Session
from suture._targets import Target, targets

_core.set_fallback_helper(_torch.helper_command())
_core.set_own_python(sys.executable)

__version__: str = _core.version
__all__ = [
    "AttributeReference",
    "Builder",
    "Decline",
    "Difference",
    "Error",
    "Fault",
    "FileError",
    "Graph",
    "Match",
    "Mismatch",
    "Model",
    "ModelError",
    "Node",
    "Operand",
    "Port",
    "Report",
    "RewriteReport",
    "Rule",
    "RuleMatch",
    "RuleMiss",
    "Session",
    "Similarity",
    "StaleHandleError",
    "Target",
    "UsageError",
    "Value",
    "Verification",
    "check",
    "convert",
    "diff",
    "draw",
    "load",
    "lowering",
    "rule",
    "targets",
    "verify",
]

# These import PyTorch, which takes seconds and may not be installed.
_LAZY = ("export", "Exported", "ExportWarning", "MismatchError")

if TYPE_CHECKING:
    from suture._export import Exported as Exported
    from suture._export import ExportWarning as ExportWarning
    from suture._export import MismatchError as MismatchError
    from suture._export import export as export
else:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'suture' has no attribute {name!r}")
        return getattr(import_module("suture._export"), name)
