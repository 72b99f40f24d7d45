"""The memory that exporting a model of SDXL's size takes, in all of suture's processes together."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import judge
from timing import Cost, Row, timed_with_helpers

HEADS = ("Work", "File", "suture")
MOST_MIB = 953  # 1 GB
WIDTH, LAYERS = 1280, 64  # as many as SDXL's attention blocks, and as wide


@dataclass
class LargeFile:
    path: Path
    example: judge.Array
    expected: judge.Array

    @staticmethod
    def write(route: str, folder: Path) -> "LargeFile":
        """`route` is `pt` or `pt2`."""
        import torch

        import routes

        layers = [torch.nn.TransformerEncoderLayer(WIDTH, 20, 4 * WIDTH, batch_first=True) for _ in range(LAYERS)]
        module, example = torch.nn.Sequential(*layers).eval(), torch.randn(2, 5, WIDTH)
        path = routes.capture(route, module, (example,), folder)
        return LargeFile(path, example.numpy(), module(example).detach().numpy())

    def export(self, program: str | Path, environment: Mapping[str, str] | None = None) -> Cost:
        """Raises a Fault unless that `suture` command writes a model which gives PyTorch's numbers."""
        with tempfile.TemporaryDirectory() as folder:
            command = [program, "export", self.path, "-o", "out.onnx", "--input", "x"]
            cost = timed_with_helpers(command, Path(folder), environment)
            judge.compare(judge.session(Path(folder) / "out.onnx"), {"x": self.example}, [self.expected], 1e-3, 1e-3)
        return cost


def rows() -> Iterator[Row]:
    usual = {"": dict(os.environ)}
    in_python = {", with Python's PyTorch": os.environ | {"SUTURE_PYTHON": sys.executable}}
    for route, helpers in (("pt2", usual), ("pt", usual | in_python)):
        with tempfile.TemporaryDirectory() as folder:
            file = LargeFile.write(route, Path(folder))
            for helper, environment in helpers.items():
                work = f"`export` {LAYERS} transformer layers from `.{route}`{helper}"
                cost = file.export(judge.program(), environment)
                yield (work, f"{file.path.stat().st_size / 1e9:.1f} GB", cost), cost.mib < MOST_MIB
