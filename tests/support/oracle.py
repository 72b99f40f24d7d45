"""Tests lowerings against eager PyTorch.

    check({
        "add": (torch.add, ("B", 3), (3,)),
        "gather": (lambda x, i: x[i], (5, "N"), ints(("B",), 0, 5)),
    })

A case is a function or a module, followed by its inputs. An input is a shape, for float32 drawn from the normal
distribution; or one of `floats`, `ints`, `bools` and `made`; or a tensor, which is fed as it is. A name in a shape is a
dynamic axis: the case is captured at one size and compared at that and two others. Cases come as a dict or a list, and
all of one call share one export, so few calls with many cases are cheap.
"""

import inspect
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
import pytest
import torch
from torch.utils import _pytree as pytree

import judge
from routes import plain

ROUNDS = 3  # of sizes; the first is the one captured


@dataclass
class Input:
    shape: tuple
    make: Callable


def made(shape, make):
    """`make` takes the sizes, as a tuple, and returns the tensor."""
    return Input(tuple(shape), make)


def floats(shape, low=None, high=None, dtype=torch.float32):
    """Normal, or uniform where bounds are given."""
    if low is None:
        return made(shape, lambda sizes: torch.randn(sizes).to(dtype))
    return made(shape, lambda sizes: torch.empty(sizes).uniform_(low, high).to(dtype))


def ints(shape, low=-9, high=10, dtype=torch.int64):
    return made(shape, lambda sizes: torch.randint(low, high, sizes, dtype=dtype))


def bools(shape):
    return made(shape, lambda sizes: torch.rand(sizes) < 0.5)


def _as_input(given):
    if isinstance(given, torch.Tensor):
        return made(given.shape, lambda _: given.clone())
    return given if isinstance(given, Input) else floats(given)


class _Case:
    def __init__(self, name, function, inputs, sizes):
        self.name, self.function, self.inputs = name, function, [_as_input(i) for i in inputs]
        symbols = dict.fromkeys(d for i in self.inputs for d in i.shape if isinstance(d, str))
        self.sizes = {symbol: (5 + k, 8 + 2 * k, 3 + k) for k, symbol in enumerate(symbols)} | sizes

    def draw(self, turn):
        torch.manual_seed(turn)
        shapes = [tuple(self.sizes[d][turn] if isinstance(d, str) else d for d in i.shape) for i in self.inputs]
        return [i.make(shape) for i, shape in zip(self.inputs, shapes, strict=True)]


def _name(function):
    """The source line of a lambda; else a name."""
    name = getattr(function, "__name__", type(function).__name__)
    return inspect.getsourcelines(function)[0][0].strip() if name == "<lambda>" else name


def _cases(cases, sizes):
    if isinstance(cases, tuple):
        cases = [cases]
    named = cases.items() if isinstance(cases, dict) else [(f"#{k} {_name(c[0])}", c) for k, c in enumerate(cases)]
    return [_Case(name, function, inputs, sizes or {}) for name, (function, *inputs) in named]


def _results(function, tensors):
    return [plain(t) for t in pytree.tree_leaves(function(*tensors)) if t is not None]


class _Together(torch.nn.Module):
    def __init__(self, cases, script):
        super().__init__()
        functions = [torch.jit.script(case.function) if script else case.function for case in cases]
        self.owned = torch.nn.ModuleList(f for f in functions if isinstance(f, torch.nn.Module))
        self.calls = [(f, len(case.inputs)) for f, case in zip(functions, cases, strict=True)]
        self.eval()

    def forward(self, *tensors):
        rest = iter(tensors)
        return tuple(t for f, count in self.calls for t in _results(f, [next(rest) for _ in range(count)]))


def _capture(cases, route, folder):
    """Returns the saved file and its `--input` flags."""
    module = _Together(cases, script=route == "script")
    args = tuple(t for case in cases for t in case.draw(0))
    # Each case has symbols of its own, so that none learns of its sizes from another.
    shapes = [
        [f"{d}_{k}" if isinstance(d, str) else d for d in i.shape] for k, case in enumerate(cases) for i in case.inputs
    ]
    names = [f"in{k}" for k in range(len(args))]
    if route in ("pt", "script"):
        torch.jit.trace(module, args, check_trace=False).save(folder / "model.pt")
        return folder / "model.pt", list(map(judge.input_spec, names, (a.dtype for a in args), shapes))
    dynamic = tuple({k: torch.export.Dim.DYNAMIC for k, d in enumerate(s) if isinstance(d, str)} for s in shapes)
    program = torch.export.export(module, args, dynamic_shapes=(dynamic,) if any(dynamic) else None)
    torch.export.save({"pt2": lambda: program, "core": program.run_decompositions}[route](), folder / "model.pt2")
    return folder / "model.pt2", names


class Exported:
    """A valid, standard ONNX model, open in ONNX Runtime."""

    def __init__(self, cases, route, opset, flags):
        with tempfile.TemporaryDirectory() as scratch:
            model, inputs = _capture(cases, route, Path(scratch))
            path = judge.export(model, Path(scratch) / "out.onnx", inputs, "--opset", opset, *flags)
            self.session = judge.session(path)
            self.model = onnx.load(path)

    @property
    def op_types(self):
        """How many nodes of each operator it has."""
        return Counter(node.op_type for node in judge.nodes(self.model.graph))

    def __call__(self, *tensors):
        """Its outputs, as NumPy arrays."""
        return judge.run(self.session, {f"in{k}": t.detach().numpy() for k, t in enumerate(tensors)})


def _differences(exported, cases, rtol, atol):
    found = {}
    for turn in range(ROUNDS):
        inputs = [case.draw(turn) for case in cases]
        got = exported(*(t for tensors in inputs for t in tensors))
        expected = [
            (case, k, [list(t.shape) for t in tensors], result.detach())
            for case, tensors in zip(cases, inputs, strict=True)
            for k, result in enumerate(_results(case.function, tensors))
        ]
        if len(got) != len(expected):
            raise judge.Fault("wrong", f"{len(got)} outputs, expected {len(expected)}")
        for array, (case, k, shapes, result) in zip(got, expected, strict=True):
            usual = (1e-2, 1e-2) if result.dtype == torch.float16 else (1e-4, 1e-5)
            bounds = [usual[i] if given is None else given for i, given in enumerate((rtol, atol))]
            if how := judge.difference(array, result.numpy(), *bounds):
                found.setdefault(case.name, f"{case.name}: wrong: on inputs {shapes}, output {k} {how}")
    return list(found.values())


def _attempt(cases, route, opset, flags, rtol, atol):
    """Returns the model and what is amiss. A fault of the whole model is narrowed down to its cases by halving."""
    try:
        exported = Exported(cases, route, opset, flags)
        return exported, _differences(exported, cases, rtol, atol)
    except judge.Fault as fault:
        middle = len(cases) // 2
        # A refusal names its operators already.
        halves = [cases[:middle], cases[middle:]] if middle and fault.kind in ("invalid", "crash", "wrong") else []
        narrowed = [line for half in halves for line in _attempt(half, route, opset, flags, rtol, atol)[1]]
        return None, narrowed or [f"{'all cases' if middle else cases[0].name}: {fault.kind}: {fault.said}"]


def check(cases, *, route="pt", opset=20, sizes=None, rtol=None, atol=None, flags=()):
    """Export the cases and compare them with eager PyTorch. Returns the `Exported` model.

    `route` is "pt" (traced), "script", "pt2", or "core" (pt2, decomposed into Core ATen). `sizes` gives a name three
    sizes, the captured one first: {"N": (6, 1, 0)}. `flags` are further arguments of `suture export`.
    """
    exported, failures = _attempt(_cases(cases, sizes), route, opset, flags, rtol, atol)
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)
    return exported


def export(cases, *, route="pt", opset=20, sizes=None, flags=()):
    """As `check`, without comparing: for results that are random, or free in sign or order."""
    return Exported(_cases(cases, sizes), route, opset, flags)


def refuses(cases, *reasons, **options):
    """Expect the export to be refused, with a message that matches every one of the regular expressions."""
    with pytest.raises(judge.Fault) as caught:
        export(cases, **options)
    assert caught.value.kind == "refused", caught.value.said
    for reason in reasons:
        assert re.search(reason, caught.value.said), caught.value.said
