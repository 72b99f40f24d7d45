"""Connects the live model to the engine's verifier, which chooses the inputs and judges the results."""

import contextlib
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch

import suture
from suture import _core
from suture._arrays import dtype_name
from suture._export.diagnostics import MismatchError
from suture._export.guards import Guard
from suture._export.state import is_dense, is_subclass
from suture._export.subject import Sample, Subject, buffers_of
from suture._export.symbols import Axis, Sizes, Symbols
from suture._export.trees import Leaf

# A cache is dozens of inputs of one shape, which would bury the fault in a message.
_MAX_LISTED_INPUTS = 6


def _to_engine(tensor: torch.Tensor) -> _core.Tensor:
    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    plain = plain.dequantize() if plain.is_quantized else plain.to_dense()
    flat = plain.new_empty(plain.numel()).copy_(plain.reshape(-1))
    return _core.Tensor.from_bytes(dtype_name(plain.dtype), list(plain.shape), flat.view(torch.uint8).numpy())


def _from_engine(tensors: Sequence[_core.Tensor], example: Sample) -> list[torch.Tensor]:
    converted = []
    for tensor, like in zip(tensors, example.tensors, strict=True):
        flat = torch.empty(math.prod(tensor.shape()), dtype=getattr(torch, tensor.dtype()))
        flat.view(torch.uint8).numpy()[:] = tensor.data()
        converted.append(flat.reshape(tensor.shape()).to(like.device))
    return converted


def _call(outputs: Iterable[Leaf], next_state: dict[str, torch.Tensor]) -> _core.Call:
    return _core.Call([_to_engine(leaf.value) for leaf in outputs], {k: _to_engine(v) for k, v in next_state.items()})


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


@contextlib.contextmanager
def _in_float64(module: torch.nn.Module, room: dict[int, torch.Tensor]) -> Iterator[None]:
    """Swaps the storage of the weights, since a copy of the module would not be the one that a closure calls.

    `room` keeps the memory for the next call, as getting it takes longer than running the model.
    """
    weights = [
        (each, each.data) for each in (*module.parameters(), *buffers_of(module).values()) if not is_subclass(each)
    ]
    default = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float64)
        for tensor, data in weights:
            with contextlib.suppress(RuntimeError), torch.inference_mode(tensor.is_inference()):
                kept = room.get(id(tensor))
                fits = kept is not None and is_dense(data) and kept.shape == data.shape
                tensor.data = wide = room[id(tensor)].copy_(data) if fits else _wide(data)
                if wide is not data and isinstance(tensor, torch.nn.Parameter):
                    room[id(tensor)] = wide
        with torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(default)
        for tensor, data in weights:
            with contextlib.suppress(RuntimeError), torch.inference_mode(tensor.is_inference()):
                tensor.data = data


@dataclass
class LiveModel:
    """What the engine calls."""

    subject: Subject
    wide_weights: dict[int, torch.Tensor] = field(default_factory=dict)

    def run_in_a_row(self, calls: Sequence[Sequence[_core.Tensor]]) -> list[_core.Call]:
        """Stops at the first call that the model refuses."""
        return self._run([_from_engine(tensors, self.subject.example) for tensors in calls])

    def run_in_float64(self, calls: Sequence[Sequence[_core.Tensor]]) -> list[_core.Call]:
        inputs = [[_wide(each) for each in _from_engine(tensors, self.subject.example)] for tensors in calls]
        changed = set(self.subject.changed)
        with _in_float64(self.subject.module, self.wide_weights):
            results = self._run(inputs)
        # The subject would take the widened weights for state.
        self.subject.changed = changed
        return results

    def _run(self, calls: Iterable[Sequence[torch.Tensor]]) -> list[_core.Call]:
        subject, results = self.subject, []
        with contextlib.suppress(Exception), subject.restored():
            for tensors in itertools.takewhile(subject.admits, calls):
                with subject.limited():
                    outputs = subject.call_on(tensors)
                buffers = buffers_of(subject.module)
                results.append(_call(outputs, {name: buffers[name] for name in subject.changed & buffers.keys()}))
        return results

    def dtypes(self) -> list[str]:
        return [dtype_name(each) for each in self.subject.dtypes]

    def saved_state(self, name: str) -> _core.Tensor | None:
        return _to_engine(self.subject.buffers[name]) if name in self.subject.buffers else None


class Samples:
    """The inputs that the model is known to accept. Each is run once, and then serves every capture."""

    def __init__(self, subject: Subject, symbols: Symbols, options: _core.VerifyOptions):
        self.subject, self.symbols = subject, symbols
        example = subject.example
        self._accepted = [example]
        self.live = LiveModel(subject)
        self.engine = _core.LiveVerifier(
            self.live,
            symbols.names,
            [_to_engine(each) for each in example.tensors],
            _call(example.outputs, example.next_state),
            list(symbols.example.values()),
            lambda sizes: symbols.shapes(dict(zip(symbols.example, sizes, strict=True))),
            options,
        )

    @property
    def accepted(self) -> list[Sample]:
        """Only the example has its outputs here. The engine keeps those of the others."""
        for index in range(len(self._accepted), self.engine.count()):
            self._accepted.append(Sample(_from_engine(self.engine.inputs(index), self.subject.example), [], {}))
        return self._accepted

    def first(self, choices: Iterable[Sizes]) -> Sizes | None:
        """Adds a sample at the first of these sizes that the model accepts."""
        return next(
            (each for each in choices if self.engine.add_at([*{**self.symbols.example, **each}.values()])), None
        )

    def is_affordable(self, changes: Sizes) -> bool:
        example = self.symbols.example
        shapes = self.symbols.shapes({**example, **changes}) or ()
        limit = max(1 << 16, 4 * sum(map(math.prod, self.symbols.example_shapes)))
        return sum(map(math.prod, shapes)) <= limit and max(changes.values()) <= max(2048, *example.values())

    def widened(self, sample: Sample) -> Sample:
        """The sample with larger sizes for those of 0 and 1, which a capture would take for fixed."""
        index = self.engine.without_small_sizes([each is sample for each in self.accepted].index(True))
        return self.accepted[index]

    def varies(self, axis: Axis) -> bool:
        """Whether the model accepts another size there."""
        symbol = self.symbols.by_axis[axis]
        for index, name in enumerate(self.symbols.example):
            if (symbol.slopes or name == symbol.name) and not self.has_varied(axis, self.accepted):
                self.engine.vary(index)
        return self.has_varied(axis, self.accepted)

    def has_varied(self, axis: Axis, samples: Iterable[Sample]) -> bool:
        return any(each.shapes[axis[0]][axis[1]] != self.symbols.example_shapes[axis[0]][axis[1]] for each in samples)


@dataclass
class Fault:
    sample: Sample
    text: str
    # ONNX Runtime stopped with an error, so nobody would take a wrong result for a right one.
    is_error: bool = False


@dataclass
class Verdict:
    passed: list[Sample] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # False for a model that draws random numbers.
    compares_values: bool = True
    # Whether the model that is written was run, and had values that prove it right.
    verified: bool = False


class Verifier:
    def __init__(self, samples: Samples):
        self._subject, self._samples = samples.subject, samples
        self._untried_numbers = list(samples.subject.numbers)

    def verify(
        self, model: suture.Model, guards: Iterable[Guard], fixed: Collection[Axis], is_widened: bool
    ) -> Verdict:
        """Stops at the first wrong result. `is_widened` says that the model computes in float32 for half precision."""
        samples, subject = self._samples, self._subject
        for state in model.inputs[len(subject.inputs) :]:
            if state.name not in subject.buffers:
                text = f"it keeps state in {state.name}, which is no buffer. Use register_buffer for it."
                return Verdict(faults=[Fault(subject.example, text)])
        samples.engine.explore_sizes()
        self._vary_numbers()
        for guard in guards:
            self._reach_other_side(guard)
        try:
            found = samples.engine.verify(model._native, list(fixed), is_widened)
        except suture.ModelError as error:
            return Verdict(faults=[Fault(subject.example, f"ONNX Runtime cannot load it: {error}")])
        finally:
            samples.live.wide_weights.clear()
        accepted = samples.accepted
        faults = [
            Fault(sample := accepted[each.index], f"on {self._describe(sample)} {each.text}", each.is_error)
            for each in found.failed
        ]
        # The capture is right, so another one would not help.
        if found.failed and found.failed[-1].is_runtime_fault:
            raise MismatchError(f"in the target's runtime, {faults[-1].text}\nNothing was written.")
        passed = [accepted[index] for index in found.passed]
        # If only an autocast region is in bfloat16, the copy has the model's own weights, inputs and outputs.
        own_dtypes = subject.stored_dtypes | {leaf.value.dtype for leaf in subject.example.outputs}
        is_another_model = is_widened and torch.bfloat16 in own_dtypes
        return Verdict(passed, faults, found.gaps, not found.is_random, found.proves_values and not is_another_model)

    def _describe(self, sample: Sample) -> str:
        inputs = [
            f"{name} {list(shape)}" for name, shape in zip(self._samples.symbols.names, sample.shapes, strict=True)
        ]
        if len(inputs) > _MAX_LISTED_INPUTS:
            firsts = [inputs[sample.shapes.index(shape)] for shape in dict.fromkeys(sample.shapes)]
            inputs = firsts if firsts == inputs else [*firsts, "more of these shapes"]
        shapes = ", ".join(inputs)
        return f"{'the example' if sample is self._subject.example else 'other inputs'} ({shapes})"

    def _vary_numbers(self) -> None:
        """A capture sees a tensor where the model was given a number, and may go another way for that."""
        pairs = list(zip(self._subject.inputs, self._subject.example.tensors, strict=True))
        while self._untried_numbers:
            number = self._untried_numbers.pop()
            for step in (1, -1):
                if self._samples.engine.add([_to_engine(t + step if each == number else t) for each, t in pairs]):
                    break

    def _reach_other_side(self, guard: Guard) -> None:
        """Adds a sample on the other side of a branch on a size."""
        samples = self._samples
        if not any(guard.is_broken_by(each.shapes) and not guard.meets_one(each.shapes) for each in samples.accepted):
            breaking = itertools.islice(guard.breaking_sizes(samples.symbols, samples.symbols.example), 8)
            samples.first(filter(samples.is_affordable, breaking))
