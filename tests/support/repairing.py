"""What `check` and `fix` make of a model."""

import json

import numpy as np
import onnx

from commands import call
from graph_text import parse_model
from judge import run, session

# The tests of repairs name their graphs and set the header, since either may be what is damaged.
parse = parse_model


class Repairing:
    """Runs the program on models, in a folder of its own."""

    def __init__(self, folder):
        self.source, self.out = folder / "in.onnx", folder / "out.onnx"

    def save(self, model):
        self.source.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
        return self.source

    def faults(self, path, *flags):
        """Whether each kind of fault that `check` finds is mendable."""
        done = call("check", path, "--json", *flags)
        found = {fault["name"]: fault["mendable"] for fault in json.loads(done.stdout)["faults"]}
        assert done.returncode == (1 if found else 0), done.stderr
        return found

    def fix(self, model, *flags):
        done = call("fix", self.save(model), "-o", self.out, *flags)
        assert done.returncode == 0, done.stderr
        self.said = done.stdout + done.stderr
        return onnx.load(self.out)

    def fixes(self, model, *names):
        """Expects just these faults, and none after `fix`. Gives the fixed model."""
        assert self.faults(self.save(model)) == dict.fromkeys(names, True)
        fixed = self.fix(model)
        assert self.faults(self.out) == {}
        return fixed

    def refusal(self, model, *flags, status=1):
        done = call("fix", self.save(model), "-o", self.out, *flags)
        assert done.returncode == status, done.stderr
        assert not self.out.exists()
        return done.stderr

    def gives(self, inputs, *expected, tolerance=1e-5):
        """Expects the fixed model to be valid, and to give these outputs."""
        opened = session(self.out)
        got = run(opened, {each.name: value for each, value in zip(opened.get_inputs(), inputs, strict=True)})
        for actual, wanted in zip(got, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, tolerance, tolerance, strict=True)
