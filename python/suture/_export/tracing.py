"""Traces the model, along the example's route or along every one, and finds what that froze."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sympy
import torch

from suture._export import forks, torchscript
from suture._export.autograd import functions_inlined
from suture._export.dependence import Source
from suture._export.frozen import Freeze, Read, TestReached, Watcher
from suture._export.guards import Guard, symbol_of
from suture._export.scalars import as_number, numbers_kept
from suture._export.source import Line
from suture._export.subject import Subject, buffers_of, copies
from suture._export.symbols import Symbols
from suture._export.trees import Leaf, as_tensor
from suture._export.wrappers import Flat, Wrapper

# Added to a number so that it can be the size of an axis, even if it is negative.
_OFFSET = 1 << 40


class Trace(NamedTuple):
    module: Any
    freezes: list[Freeze]
    # The conditions on sizes that it keeps both sides of.
    guards: Sequence[Guard] = ()


class _EffectBeforeTestError(Exception):
    """The routes after the test would draw other random numbers than it did, or write to a buffer a second time."""


@dataclass(frozen=True)
class Tracer:
    subject: Subject
    symbols: Symbols
    tensors: Sequence[torch.Tensor]
    assumed: Collection[str]
    # Converts a traced module, and returns the last size of each output as an expression of the inputs' sizes.
    infer_sizes: Callable[[Any], Sequence[Any]]
    # What stands in for these submodules.
    scripts: Mapping[Any, Any] = field(default_factory=dict)
    # The lines on which numbers stay tensors, each with its global variables.
    kept: Mapping[Line, dict[str, Any]] = field(default_factory=dict)

    def along(self, answers: forks.Answers) -> Trace:
        module, reads, found = self._trace(answers)
        found = {index: freeze for index, freeze in found.items() if not freeze.line.is_among(self.assumed)}
        of_sizes = [i for i, each in found.items() if each.source < Source.VALUES and reads[i].difference is not None]
        differences = {}
        if of_sizes:
            with contextlib.suppress(Exception):
                differences = dict(zip(of_sizes, self.infer_sizes(self._trace(answers, of_sizes)[0]), strict=False))
        freezes = (self._refined(freeze, reads[index], differences.get(index)) for index, freeze in found.items())
        return Trace(module, list(filter(None, freezes)))

    def keeping_numbers(self) -> tuple["Tracer", Trace]:
        """The example's trace. Where it would freeze a number, the model gets a tensor instead, if it runs with one."""
        trace = self.along({})
        return self._keeping_more(trace.freezes) or (self, trace)

    def along_every_route(self, freezes: Sequence[Freeze], least: Source) -> Trace | None:
        """None if none of the example's `freezes` can be undone so.

        Each test and each route is traced from the inputs on, and `simplify` merges what they have in common.
        """
        if self.subject.example.next_state or not any(
            each.test and min(each.source, Source.COUNTS) is least for each in freezes
        ):
            return None
        with contextlib.suppress(forks.TooManyRoutesError, _EffectBeforeTestError):
            tree = forks.explore(freezes, self._follow, least)
            if isinstance(tree, forks.Fork):
                # The other routes may freeze numbers on lines that the example does not reach.
                more = self._keeping_more([each for each in forks.freezes_of(tree) if each not in freezes])
                return (more and more[0].along_every_route(more[1].freezes, least)) or self._joined(tree)
        return None

    def assumed_reads(self) -> list[Any] | None:
        """What Python sees on the lines that are assumed to be fixed, or None if the model cannot be traced."""
        with contextlib.suppress(Exception), self.subject.limited():
            return [read.seen for read in self._trace({})[1] if read.lines[-1].is_among(self.assumed)]
        return None

    def _keeping_more(self, freezes: Sequence[Freeze]) -> tuple["Tracer", Trace] | None:
        if lines := {each.line: each.scope for each in freezes if not each.test and each.line not in self.kept}:
            with contextlib.suppress(Exception), self.subject.limited():
                return dataclasses.replace(self, kept={**self.kept, **lines}).keeping_numbers()
        return None

    def _trace(self, answers: forks.Answers, probed: Sequence[int] = ()) -> tuple[Any, list[Read], dict[int, Freeze]]:
        """With `probed`, the outputs are empty tensors whose sizes are the differences of those reads."""
        reads: list[Read] = []
        freezes: dict[int, Freeze] = {}

        def run(inputs: Sequence[torch.Tensor]) -> Sequence[Any]:
            watcher = Watcher([*inputs, *self.subject.written_buffers()], self.symbols.by_axis, answers, None)
            with watcher:
                outputs = self._apply(inputs)
            if answers and [each.path for each in outputs] != [each.path for each in self.subject.example.outputs]:
                raise ValueError("this route returns other outputs")
            reads.extend(watcher.reads)
            if probed:
                return [torch.zeros((0, torch.add(reads[index].difference, _OFFSET))) for index in probed]
            freezes.update(watcher.freezes())
            return [each.value for each in outputs]

        with self._prepared():
            module = torchscript.trace(Flat(self.subject.module, run), copies(self.tensors), check_trace=False)
            if answers and self._changes() - self.subject.example.changed:
                raise ValueError("this route changes the model, and the example's does not")
        return module, reads, freezes

    def _apply(self, inputs: Sequence[torch.Tensor]) -> list[Leaf]:
        numbers = self.subject.numbers if self.kept else []
        pairs = zip(inputs, self.subject.inputs, strict=True)
        values = [as_number(tensor.clone()) if each in numbers else tensor for tensor, each in pairs]
        with numbers_kept(self.kept):
            return self.subject.apply(values)

    def _refined(self, freeze: Freeze, read: Read, size: Any) -> Freeze | None:
        """None if the read is the same at all sizes that were asked for. A branch gets its guard."""
        axes = {symbol_of(axis): axis for axis in self.symbols.by_axis}
        if size is None or not size.free_symbols <= axes.keys():
            return freeze
        condition = read.relation(size - _OFFSET, 0)
        if condition in (sympy.true, sympy.false):
            return None
        guard = Guard(freeze.line, condition, {symbol: axes[symbol] for symbol in condition.free_symbols})
        if guard.is_broken_by([[int(size) for size in each.shape] for each in self.tensors]):
            guard = dataclasses.replace(guard, condition=~condition)
        if not guard.can_be_broken(self.symbols) and not guard.is_broken_by(self.symbols.example_shapes):
            return None
        return dataclasses.replace(freeze, source=Source.SIZES, guard=guard if freeze.is_branch else None)

    def _follow(self, answers: forks.Answers) -> list[Freeze] | None:
        with contextlib.suppress(Exception), self.subject.limited():
            return self.along(answers).freezes
        return None

    def _joined(self, tree: forks.Fork) -> Trace:
        parts = dict(forks.parts(tree))
        methods = {name: self._method(part) for name, part in parts.items()}
        with self._prepared():
            wrapper = type("Wrapper", (Wrapper,), methods)(self.subject.module)
            traced = torchscript.trace_module(wrapper, dict.fromkeys(methods, copies(self.tensors)), check_trace=False)
        arguments = "".join(f"in{index}, " for index in range(len(self.tensors)))
        traced.define(f"def forward(self, {arguments}):\n    return {forks.script_of(tree, arguments)}\n")
        freezes = forks.freezes_of(tree)
        return Trace(
            traced, freezes, [part.guard for part in parts.values() if isinstance(part, forks.Fork) and part.guard]
        )

    def _method(self, part: forks.Fork | forks.Route) -> Callable[..., Any]:
        last = part.test if isinstance(part, forks.Fork) else None

        def method(_: torch.nn.Module, *inputs: torch.Tensor) -> Any:
            with _untraced():
                self._reset()
                buffers = [each for each in buffers_of(self.subject.module).values() if not each.is_inference()]
            before = _effects(buffers)
            try:
                with Watcher(inputs, self.symbols.by_axis, part.answers, last):
                    return tuple(as_tensor(leaf.value) for leaf in self._apply(copies(inputs)))
            except TestReached as reached:
                if _effects(buffers) != before:
                    raise _EffectBeforeTestError from None
                return reached.condition

        return method

    @contextlib.contextmanager
    def _prepared(self) -> Iterator[None]:
        with self.subject.restored(), functions_inlined():
            self._reset()
            yield

    def _changes(self) -> set[str]:
        """A scripted submodule has attributes that its original has not, so those do not count."""
        scripted = tuple(
            f"{path}." for path, each in self.subject.module.named_modules() if each in self.scripts.values()
        )
        return {path for path in self.subject.restore() if not path.startswith(scripted)}

    def _reset(self) -> None:
        self.subject.restore()
        for parent in list(self.subject.module.modules()):
            for name, child in list(parent._modules.items()):
                if child in self.scripts:
                    parent._modules[name] = self.scripts[child]


@contextlib.contextmanager
def _untraced() -> Iterator[None]:
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)


def _effects(buffers: Sequence[torch.Tensor]) -> list[object]:
    """Changes with each random draw and each write to one of `buffers`."""
    with _untraced():
        states = [torch.get_rng_state(), *(torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ())]
        return [*(state.numpy().tobytes() for state in states), *(buffer._version for buffer in buffers)]
