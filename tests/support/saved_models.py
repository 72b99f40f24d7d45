"""Saves PyTorch models, alters the archives, and runs what suture makes of them."""

import zipfile

import numpy as np
import onnx
import torch
from torch.utils import _pytree as pytree

import judge
from commands import call

FIXTURES = judge.ROOT / "fixtures" / "exports"


def program(folder, module, *args, decompose=False, **options):
    exported = torch.export.export(module, args, **options)
    torch.export.save(exported.run_decompositions() if decompose else exported, folder / "model.pt2")
    return folder / "model.pt2"


def traced(folder, module, *args):
    torch.jit.trace(module, args, strict=False, check_trace=False).save(folder / "model.pt")
    return folder / "model.pt"


def scripted(folder, module):
    torch.jit.script(module).save(str(folder / "model.pt"))
    return folder / "model.pt"


class Calls(torch.nn.Module):
    """A module made of a function, for torch.export."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def altered(path, out, changes, compression=zipfile.ZIP_STORED):
    """Copy an archive. `changes` maps the end of an entry's name to a function of its bytes, which may give None."""
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(out, "w", compression) as target:
        for name in source.namelist():
            data = source.read(name)
            for ending, change in changes.items():
                data = change(data) if name.endswith(ending) else data
            if data is not None:
                target.writestr(name, data)
    return out


def replacing(old, new):
    def change(data):
        assert old in data
        return data.replace(old, new)

    return change


def attempt(*args, **options):
    """The program's exit status, and all that it printed."""
    done = call(*args, **options)
    return done.returncode, done.stdout + done.stderr


def refusal(path, folder, status=3):
    code, said = attempt("export", path, "-o", folder / "out.onnx")
    assert code == status, said
    assert not (folder / "out.onnx").exists()
    return said


class Converted:
    def __init__(self, path, folder, *specs, flags=()):
        self.path = folder / "out.onnx"
        done = judge.suture("export", path, "-o", self.path, *flags, *(w for spec in specs for w in ("--input", spec)))
        self.said = done.stdout + done.stderr
        self.graph = onnx.load(self.path).graph
        self.inputs = [value.name for value in self.graph.input]
        self.outputs = [value.name for value in self.graph.output]
        self.weights = [value.name for value in self.graph.initializer]

    def __call__(self, *tensors):
        feed = {name: np.asarray(tensor) for name, tensor in zip(self.inputs, tensors, strict=True)}
        return judge.run(judge.session(self.path), feed)

    def gives(self, expected, *tensors):
        wanted = [np.asarray(leaf.detach() if torch.is_tensor(leaf) else leaf) for leaf in pytree.tree_leaves(expected)]
        for got, array in zip(self(*tensors), wanted, strict=True):
            assert judge.difference(got, array, 1e-4, 1e-5) is None


class SharedWeights(torch.nn.Module):
    """Weights that are tied, transposed, and a window into a larger storage."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.second = torch.nn.Linear(40, 40), torch.nn.Linear(40, 40)
        self.second.weight = self.first.weight
        self.turned = torch.nn.Parameter(torch.randn(3, 40).t())
        self.register_buffer("window", torch.randn(20)[5:11:2])
        self.register_buffer("scale", torch.randn(3), persistent=False)

    def forward(self, x):
        return (self.second(self.first(x)) @ self.turned + self.window) * self.scale
