"""Edits models with the program, and runs them in ONNX Runtime."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import judge
from commands import call


@dataclass
class Edited:
    path: Path
    said: str = ""

    @property
    def model(self):
        return onnx.load(self.path)

    def ports(self, side):
        """`name: dtype[sizes]` for each input or output."""

        def describe(port):
            tensor = port.type.tensor_type
            sizes = ",".join(
                d.dim_param or (str(d.dim_value) if d.HasField("dim_value") else "?") for d in tensor.shape.dim
            )
            return f"{port.name}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)}[{sizes}]"

        return [describe(port) for port in getattr(self.model.graph, side)]

    @property
    def operators(self):
        return [node.op_type for node in judge.nodes(self.model.graph)]

    def run(self, *arrays):
        session = judge.session(self.path)
        return judge.run(session, dict(zip([port.name for port in session.get_inputs()], arrays, strict=True)))


class Editing:
    def __init__(self, folder):
        self.folder, self.numbers = folder, itertools.count()

    def fresh(self, suffix):
        return self.folder / f"{next(self.numbers)}{suffix}"

    def saved(self, thing):
        """A model or an array as a file."""
        if isinstance(thing, np.ndarray):
            np.save(path := self.fresh(".npy"), thing)
        elif isinstance(thing, onnx.ModelProto):
            onnx.save(thing, path := self.fresh(".onnx"))
        else:
            path = thing.path if isinstance(thing, Edited) else thing
        return path

    def original(self, model):
        return Edited(self.saved(model))

    def attempt(self, model, flags):
        out = self.fresh(".onnx")
        return out, call("edit", self.saved(model), "-o", out, *map(self.saved, flags))

    def __call__(self, model, *flags):
        out, done = self.attempt(model, flags)
        assert done.returncode == 0, done.stderr
        return Edited(out, done.stdout + done.stderr)

    def refusal(self, status, model, *flags):
        """The message, after which nothing may have been written."""
        out, done = self.attempt(model, flags)
        assert done.returncode == status and not out.exists(), done.stdout + done.stderr
        assert "internal error" not in done.stderr
        return done.stderr


def assert_close(got, expected, tolerance=1e-5):
    for a, b in zip(got, expected, strict=True):
        assert (how := judge.difference(a, np.asarray(b), tolerance, tolerance)) is None, how
