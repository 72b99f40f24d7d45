"""The live model: runs it on flat input tensors, each time from the same state."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from suture import UsageError
from suture._export.arguments import Call, Input, readings, signature_of
from suture._export.diagnostics import cause_of
from suture._export.names import name_inputs
from suture._export.state import Snapshot, attributes_of, is_dense, is_subclass, owner_of
from suture._export.trees import Leaf, as_tensor, results


@dataclass
class Sample:
    """Inputs that the model accepts, and its results for them."""

    tensors: Sequence[torch.Tensor]
    outputs: list[Leaf]
    # The buffers that the call changed, by name.
    next_state: dict[str, torch.Tensor]
    # All the attributes that it changed.
    changed: Set[str] = frozenset()

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        return tuple(tuple(each.shape) for each in self.tensors)


class _CallLimit(TorchFunctionMode):
    """Stops a Python loop that never ends on made-up inputs."""

    def __init__(self, limit: float):
        super().__init__()
        self.limit, self.calls = limit, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls += 1
        if self.calls > self.limit:
            raise TimeoutError("it does not finish")
        return func(*args, **(kwargs or {}))


class Usage(_CallLimit):
    """What the model was seen to use on the example."""

    def __init__(self) -> None:
        super().__init__(float("inf"))
        # Those that `torch.autocast` regions compute in.
        self.autocast_dtypes: set[torch.dtype] = set()
        self.takes_derivatives = False
        # Whether it uses what Python code turns into other operators: `vmap`, `flex_attention` or a tensor subclass.
        self.is_transformed = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = super().__torch_function__(func, types, args, kwargs)
        name = getattr(func, "__name__", "")
        self.takes_derivatives |= name in ("grad", "backward", "_make_dual")
        self.is_transformed |= name == "flex_attention"
        for tensor in (each for each in (*args, result) if isinstance(each, torch.Tensor)):
            self.is_transformed |= is_subclass(tensor) or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        if isinstance(result, torch.Tensor) and (result.is_cpu or result.is_cuda):
            device = result.device.type
            if torch.is_autocast_enabled(device):
                self.autocast_dtypes.add(torch.get_autocast_dtype(device))
        return result


def unwrapped(model: Any) -> tuple[Callable[..., Any], torch.nn.Module]:
    """What to call, and the module that owns its weights."""
    parallel = (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)
    while isinstance(model, parallel) or hasattr(model, "_orig_mod"):
        model = model.module if isinstance(model, parallel) else model._orig_mod
    if not callable(model) or isinstance(model, type):
        raise UsageError(
            f"the model is a {type(model).__name__}. Pass an nn.Module, a ScriptModule or an ExportedProgram; "
            "suture.convert takes a saved one."
        )
    owner = getattr(model, "__self__", model)
    if isinstance(owner, torch.nn.Module):
        return model, owner
    holder = torch.nn.Module().eval()
    if inspect.isfunction(model):
        variables = inspect.getclosurevars(model)
        for name, value in {**variables.globals, **variables.nonlocals}.items():
            if isinstance(value, torch.nn.Module) and not hasattr(holder, name):
                holder.add_module(name, value)
    return model, holder


class Subject:
    def __init__(self, function: Callable[..., Any], module: torch.nn.Module, call: Call, inputs: Sequence[Input]):
        self.function, self.module, self.call, self.inputs = function, module, call, inputs
        if any(map(torch.nn.parameter.is_lazy, module.parameters())):
            self.call_on(call.tensors(inputs))
        self._snapshot = Snapshot(module)
        self.buffers = {name: buffer.clone() for name, buffer in buffers_of(module).items()}
        # Whether inputs keep to what the user has assumed of them.
        self.admits: Callable[[Sequence[torch.Tensor]], bool] = lambda _: True
        # The attributes that any call or capture was seen to change.
        self.changed: set[str] = set()
        self.usage, self._needs_autograd = Usage(), False
        try:
            self.example = self.run(call.tensors(inputs), self.usage)
        except RuntimeError:
            # Models are run under `no_grad`, and one that takes a derivative may count on its caller not to do that.
            self.usage, self._needs_autograd = Usage(), True
            self.example = self.run(call.tensors(inputs), self.usage)
        self._max_calls = 50_000 + 200 * self.usage.calls

    @classmethod
    def from_example(
        cls, model: Any, args: Any, kwargs: Mapping[str, Any], names: Sequence[str], warnings: list[str]
    ) -> "Subject":
        """Uses the first interpretation of `args` on which the model runs."""
        function, module = unwrapped(model)
        signature = signature_of(function)
        errors: list[Exception] = []
        binding_errors: list[Exception] = []
        for reading in readings(signature, args, kwargs):
            try:
                call = Call(signature, *reading)
            except TypeError as error:
                binding_errors.append(error)
                continue
            own_warnings: list[str] = []
            inputs = name_inputs(call, names, own_warnings)
            try:
                subject = cls(function, module, call, inputs)
            except Exception as error:
                errors.append(error)
            else:
                warnings += own_warnings
                return subject
        if errors:
            raise UsageError(f"the model fails on the example arguments, with {cause_of(errors[0])}") from errors[0]
        raise UsageError(
            f"the arguments do not fit the model's ({', '.join(signature.parameters)}): {binding_errors[0]}"
        )

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        try:
            yield
        finally:
            self.restore()

    def restore(self) -> set[str]:
        """Returns the paths of the attributes that had changed."""
        changed = self._snapshot.restore()
        self.changed |= changed
        return changed

    def apply(self, values: Sequence[Any]) -> list[Leaf]:
        leaves = {each.leaf: value for each, value in zip(self.inputs, values, strict=True)}
        for leaf, value in leaves.items():
            if self._needs_autograd and getattr(self.call.leaves[leaf].value, "requires_grad", False):
                leaves[leaf] = value.detach().requires_grad_()
        args, kwargs = self.call.with_leaves(leaves)
        with torch.enable_grad() if self._needs_autograd else contextlib.nullcontext():
            return results(self.function(*args, **kwargs))

    def written_buffers(self) -> list[torch.Tensor]:
        """The buffers that keep state between calls. They become graph inputs."""
        return [buffer for name, buffer in buffers_of(self.module).items() if name in self.example.next_state]

    @property
    def numbers(self) -> list[Input]:
        """The inputs that the model takes as Python's numbers."""
        return [each for each in self.inputs if not isinstance(self.call.leaves[each.leaf].value, torch.Tensor)]

    def with_numbers_fixed(self) -> "Subject":
        return Subject(
            self.function, self.module, self.call, [each for each in self.inputs if each not in self.numbers]
        )

    def limited(self) -> _CallLimit:
        """Ends a call that takes far longer than the example's."""
        return _CallLimit(self._max_calls)

    def run(self, tensors: Sequence[torch.Tensor], limit: _CallLimit | None = None) -> Sample:
        with self.restored():
            with limit or self.limited():
                outputs = self.call_on(tensors)
            changed = {
                name: buffer.clone()
                for name, buffer in buffers_of(self.module).items()
                if name in self.buffers and not torch.equal(buffer, self.buffers[name])
            }
            return Sample(tensors, outputs, changed, self.restore())

    def attempt(self, tensors: Sequence[torch.Tensor]) -> Sample | None:
        """None if the model refuses these inputs."""
        try:
            return self.run(tensors) if self.admits(tensors) else None
        except Exception:
            return None

    @functools.cached_property
    def dtypes(self) -> set[torch.dtype]:
        """The dtypes that the model computes in."""
        return self.stored_dtypes | self.usage.autocast_dtypes

    @property
    def stored_dtypes(self) -> set[torch.dtype]:
        return {each.dtype for each in (*self.example.tensors, *self.module.parameters(), *self.module.buffers())}

    def call_on(self, tensors: Sequence[torch.Tensor]) -> list[Leaf]:
        numbers = self.numbers
        values = [t.item() if each in numbers else t for t, each in zip(copies(tensors), self.inputs, strict=True)]
        # torch.cond and compiled submodules would be compiled anew for each size.
        with torch.compiler.set_stance("force_eager"):
            return [Leaf(path, as_tensor(value).detach().clone()) for path, value in self.apply(values)]


def buffers_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """All that a graph can have as state: buffers, tensors that are plain attributes, and a ScriptModule's numbers."""
    return {
        path: as_tensor(value)
        for path, value in attributes_of(module).items()
        if is_dense(value)
        or (isinstance(value, int | float) and isinstance(owner_of(module, path)[0], torch.jit.ScriptModule))
    }


def copies(tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    """A model may write to its inputs, and a capture would take one tensor that is passed twice for one input."""
    return tuple(each.clone(memory_format=torch.contiguous_format) for each in tensors)
