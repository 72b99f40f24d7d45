"""What `export` returns."""

import os
from dataclasses import dataclass
from typing import IO, Any

import suture
from suture._export.progress import Stage

Destination = str | os.PathLike[str] | IO[bytes]


@dataclass(frozen=True)
class Exported:
    """An exported model. `save`, `model_proto` and `optimize` are those of PyTorch's ONNXProgram."""

    model: suture.Model
    """The graph, to run or to change."""
    capture: str
    """How the model was captured: "export", "script" or "trace"."""
    verified: bool
    """Whether its values were compared with PyTorch's."""
    report: suture.Report
    """What was lowered, and what was assumed on the way."""
    stages: list[Stage]
    """The name and the seconds of each stage of the export, in order."""
    given_up: list[tuple[str, str]]
    """Each capture that was tried and not used, and the reason."""

    def save(self, destination: Destination, *, external_data: bool | None = None) -> None:
        """Weights go to a file beside the model if `external_data` says so, or by default if they pass 2 GB."""
        if isinstance(destination, str | bytes | os.PathLike):
            self.model.save(os.fsdecode(destination), external_data=external_data or None)
        else:
            destination.write(self.model.to_bytes())

    @property
    def model_proto(self) -> Any:
        """The model as an `onnx.ModelProto`, which needs the package onnx."""
        return self.model.to_proto()

    def optimize(self) -> None:
        """Simplifies the graph, which `export` has done unless it was told not to."""
        self.model.simplify()
