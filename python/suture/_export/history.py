"""Finds what a model's results depend on beside its inputs: state in Python, and noise from outside PyTorch."""

import contextlib
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from suture._export.progress import Progress
from suture._export.state import attributes_of, owner_of, put_back, python_random_state
from suture._export.subject import Subject, copies
from suture._export.trees import Leaf, as_tensor, results

STATELESS = "stateless"
# A model that changes something may show it only after some calls, or in one call of ten.
_FEW_CALLS, _MANY_CALLS = 3, 33


class _SameNoise(TorchFunctionMode):
    """Draws from PyTorch's default generator, whose state is put back after each call."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **{key: None if key == "generator" else value for key, value in (kwargs or {}).items()})


class _Draws(TorchFunctionMode):
    """Records the state of the generator before each draw."""

    def __init__(self) -> None:
        super().__init__()
        self.states: set[bytes] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        generator = (kwargs or {}).get("generator") or torch.default_generator
        is_draw = getattr(func, "__name__", "").startswith(("rand", "normal", "uniform", "bernoulli", "multinomial"))
        before = generator.get_state() if is_draw else None
        result = func(*args, **(kwargs or {}))
        if before is not None and not torch.equal(before, generator.get_state()):
            self.states.add(before.numpy().tobytes())
        return result


def seeds_itself(subject: Subject) -> bool:
    """Whether two calls draw the same numbers, which no ONNX operator reproduces."""
    calls = [_Draws(), _Draws()]
    for draws in calls:
        with subject.restored(), draws:
            subject.call_on(subject.example.tensors)
    return bool(calls[0].states & calls[1].states)


def call_with_same_noise(subject: Subject, tensors: Sequence[torch.Tensor]) -> list[Leaf] | None:
    """None if the model fails. Its state is not put back."""
    devices = {each.device.index for each in (*tensors, *subject.module.parameters()) if each.is_cuda}
    with contextlib.suppress(Exception), torch.random.fork_rng(devices), _SameNoise(), subject.limited():
        return subject.call_on(tensors)
    return None


def are_same(first: Sequence[Leaf] | None, second: Sequence[Leaf] | None, tolerance: float = 0) -> bool:
    """Up to the rounding by which two runs of one kernel may differ, or to `tolerance` of the largest magnitude."""
    if first is None or second is None or len(first) != len(second):
        return first is second
    for a, b in ((_plain(a.value), _plain(b.value)) for a, b in zip(first, second, strict=True)):
        is_exact = not (a.is_floating_point() or a.is_complex()) or not a.numel()
        scale = 0 if is_exact else float(a.abs().nan_to_num(0, 0).max())
        limit = scale and scale * max(tolerance, min(64 * torch.finfo(a.dtype).eps, 0.02))
        if (a.shape, a.dtype) != (b.shape, b.dtype) or not torch.allclose(a, b, 0, limit, equal_nan=True):
            return False
    return True


def _plain(tensor: torch.Tensor) -> torch.Tensor:
    return (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).cpu()


def varied(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Other values of the same shapes. Integers are only reordered, so that they stay valid indices."""
    flipped = (each.flip(-1) if each.dim() and each.layout == torch.strided else each for each in tensors)
    return [each * 0.75 + 0.125 if each.is_floating_point() else each for each in flipped]


def scaled(tensors: Sequence[torch.Tensor], factor: float) -> list[torch.Tensor]:
    return [each * factor if each.is_floating_point() else each for each in varied(tensors)]


class History:
    """Calls the model in a row on a few sets of inputs. It must repeat itself if the state in the graph is reset."""

    def __init__(self, subject: Subject):
        self._subject = subject
        self._inputs = [varied(subject.example.tensors), scaled(subject.example.tensors, 64), subject.example.tensors]
        # The attributes that a call was seen to change.
        self._changed: set[str] = set()

    def lost_by(self, carried: Collection[str], progress: Progress) -> str | None:
        """What a graph loses that has these attributes as its state."""
        if self._changed <= set(carried):
            return None
        with progress.stage("looking for state that the graph lacks"):
            return self._search(carried)

    def lost_by_any_graph(self) -> str | None:
        return self._search(self._subject.buffers)

    def _search(self, carried: Collection[str]) -> str | None:
        before = pickle.dumps(python_random_state())
        repeats = self._repeats(carried, _FEW_CALLS)
        draws = pickle.dumps(python_random_state()) != before
        changed = sorted(self._changed - set(carried))
        if repeats and (not (changed or draws) or self._repeats(carried, _MANY_CALLS)):
            return None
        state = "Pass the state in and out, or keep it in a buffer (register_buffer) that is written in place."
        noise = "Draw noise with PyTorch (torch.rand), or pass it in."
        if changed and not draws:
            cause = f"it keeps state between calls in {', '.join(changed[:5])}. {state}"
        else:
            cause = f"it draws random numbers outside PyTorch, or keeps state outside its modules. {noise} {state}"
        return (
            f"the model's results differ from call to call, and a graph would hold only one call: {cause} "
            f'If the first call is the one to export, pass assume=["{STATELESS}"].'
        )

    def _repeats(self, carried: Collection[str], count: int) -> bool:
        subject, module = self._subject, self._subject.module
        initial = {name: value for name, value in attributes_of(module).items() if name in carried}
        try:
            expected = {2: call_with_same_noise(subject, subject.example.tensors)}
            self._changed |= subject.restore()
            for number in range(count):
                for name in initial.keys() & subject.buffers.keys():
                    setattr(*owner_of(module, name), initial[name])
                    if isinstance(initial[name], torch.Tensor):
                        put_back(initial[name], subject.buffers[name])
                got = call_with_same_noise(subject, self._inputs[number % 3])
                if not are_same(got, expected.setdefault(number % 3, got)):
                    return False
            return True
        finally:
            self._changed |= subject.restore()


def differs_at_large_values(subject: Subject, captured: Callable[..., Sequence[torch.Tensor]]) -> bool:
    """Whether a capture, run by PyTorch, parts from the model only far from the example.

    It does if the model skips a clamp when `torch.jit.is_tracing()`, say. ONNX Runtime cannot show this, as its
    rounding differs too much there.
    """

    def agrees(tensors: Sequence[torch.Tensor]) -> bool:
        with subject.restored():
            live = call_with_same_noise(subject, tensors)
        if live is None or not all(_plain(each.value).isfinite().all() for each in live):
            return True
        with contextlib.suppress(Exception), subject.restored(), torch.random.fork_rng([]):
            return are_same(live, results(captured(*copies(tensors))), 0.02)
        return True

    example = subject.example.tensors
    if subject.example.next_state or not any(each.is_floating_point() and not each.is_cuda for each in example):
        return False
    return not all(agrees(scaled(example, factor)) for factor in (-64, 4096)) and agrees(varied(example))


class _Unread:
    """In place of a number, it can be added to but not read."""

    def __add__(self, _: object) -> "_Unread":
        return self

    def __bool__(self) -> bool:
        raise TypeError("it is read")

    def __eq__(self, _: object) -> bool:
        raise TypeError("it is read")

    __radd__ = __sub__ = __add__
    __hash__ = None  # type: ignore[assignment]


def _calls_in_a_row(subject: Subject, replaced: dict[str, Any]) -> Iterator[list[Leaf] | None]:
    with subject.restored():
        _assign(subject.module, replaced)
        for _ in range(_FEW_CALLS):
            yield call_with_same_noise(subject, subject.example.tensors)


def _is_same_with(subject: Subject, replaced: dict[str, Any]) -> bool:
    return all(map(are_same, list(_calls_in_a_row(subject, {})), list(_calls_in_a_row(subject, replaced))))


def _assign(module: torch.nn.Module, values: dict[str, Any]) -> None:
    for path, value in values.items():
        owner, name = owner_of(module, path)
        vars(owner).pop(name, None)
        # An attribute of the class would hide a buffer.
        is_buffer = isinstance(value, torch.Tensor) and not hasattr(type(owner), name)
        (owner._buffers if is_buffer else vars(owner))[name] = value


def _counters(subject: Subject) -> dict[str, Any]:
    """The Python numbers that each call changes and reads, with their first values."""
    if not any(type(attributes_of(subject.module).get(name, 0)) in (int, float) for name in subject.example.changed):
        return {}
    states = [attributes_of(subject.module) for _ in _calls_in_a_row(subject, {})]
    found = {}
    for path in subject.example.changed:
        values: list[Any] = [state.get(path) for state in states]
        if {type(each) for each in values} <= {int, float} and len(set(values)) > 1:
            owner, name = owner_of(subject.module, path)
            first = getattr(owner, name, None)
            is_python = type(first) in (int, float) and not isinstance(owner, torch.jit.ScriptModule)
            if is_python and not _is_same_with(subject, {path: _Unread()}):
                found[path] = type(values[-1])(first)
    return found


@contextlib.contextmanager
def counters_as_buffers(subject: Subject) -> Iterator[Subject]:
    """The model with a 0-d buffer in place of each such number, which a graph can have as state."""
    counters = _counters(subject)
    if not counters or not _is_same_with(subject, {name: as_tensor(each) for name, each in counters.items()}):
        yield subject
        return
    with subject.restored():
        _assign(subject.module, {name: as_tensor(each) for name, each in counters.items()})
        yield Subject(subject.function, subject.module, subject.call, subject.inputs)
