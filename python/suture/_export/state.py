"""Leaves the model as it was found, whatever running and capturing it do."""

import collections
import contextlib
import importlib
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

# Few models write to a parameter, so those of a large one are not worth a copy.
_MAX_COPIED_PARAMETER_BYTES = 1 << 27
_OF_EVERY_MODULE = vars(torch.nn.Module()).keys()
_CONTAINERS = (dict, list, set, collections.deque)


class Snapshot:
    """The attributes of every submodule and of the plain objects that it holds, such as a scheduler."""

    def __init__(self, module: torch.nn.Module):
        self._module, self._attributes = module, attributes_of(module)
        self._containers: list[tuple[str, Any, list[Any]]] = []
        self._tensors: list[tuple[str, torch.Tensor, torch.Tensor]] = []
        for name, value in self._attributes.items():
            is_plain = hasattr(value, "__dict__") and not callable(value) and not isinstance(value, type(torch))
            for part in [value, vars(value), *vars(value).values()] if is_plain else [value]:
                self._add(name, part)
        for owner in module.modules():
            if not isinstance(owner, torch.jit.ScriptModule):
                own = [vars(owner), *(each for name, each in vars(owner).items() if name in _OF_EVERY_MODULE)]
                self._containers += [("", each, _contents(each)) for each in own if isinstance(each, _CONTAINERS)]
        if sum(each.numel() * each.element_size() for each in module.parameters()) <= _MAX_COPIED_PARAMETER_BYTES:
            for name, parameter in module.named_parameters():
                self._add(name, parameter)

    def restore(self) -> set[str]:
        """Returns the paths of the attributes that had changed."""
        now = attributes_of(self._module)
        changed = {name for name, value in now.items() if not _is_same(value, self._attributes.get(name, self))}
        for name, container, contents in self._containers:
            if len(held := _contents(container)) != len(contents) or not all(map(_is_same, held, contents)):
                changed.add(name)
                container.clear()
                if isinstance(container, dict):
                    container.update(zip(contents[::2], contents[1::2], strict=True))
                else:
                    (container.update if isinstance(container, set) else container.extend)(contents)
        for path in changed & self._attributes.keys():
            if isinstance((place := owner_of(self._module, path))[0], torch.jit.ScriptModule):
                setattr(*place, self._attributes[path])
        changed |= {name for name, tensor, saved in self._tensors if put_back(tensor, saved)}
        return changed - {""}

    def _add(self, name: str, value: Any) -> None:
        if isinstance(value, _CONTAINERS):
            self._containers.append((name, value, _contents(value)))
        tensors = _contents(value) if isinstance(value, list | tuple) else [value]
        self._tensors += [(name, each, each.detach().clone()) for each in tensors if is_dense(each)]


def attributes_of(module: torch.nn.Module) -> dict[str, Any]:
    """By path, the buffers and plain attributes of every submodule."""
    found = dict(module.named_buffers(remove_duplicate=False))
    for path, owner in module.named_modules():
        own = vars(owner)
        if isinstance(owner, torch.jit.ScriptModule):
            own = dict(torch._C._jit_debug_module_iterators(owner._c)["named_attributes"])
            own = {name: each for name, each in own.items() if isinstance(each, torch.Tensor | int | float)}
            own = {name: each for name, each in own.items() if name not in owner._parameters}
        found |= {f"{path}.{name}".lstrip("."): each for name, each in own.items() if name not in _OF_EVERY_MODULE}
    return found


def owner_of(module: torch.nn.Module, path: str) -> tuple[Any, str]:
    """The submodule that has the attribute at `path`, and the attribute's name."""
    *parents, name = path.split(".")
    for parent in parents:
        module = module._modules[parent]
    return module, name


def put_back(tensor: torch.Tensor, saved: torch.Tensor) -> bool:
    """Returns whether it had changed."""
    if tensor.shape != saved.shape or tensor.dtype != saved.dtype:
        tensor.data = saved.clone()
    elif torch.equal(tensor, saved):
        return False
    else:
        with torch.inference_mode(tensor.is_inference()):
            tensor.data.copy_(saved)
    return True


def python_random_state() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, float) and a == b)


def is_dense(value: Any) -> bool:
    """A subclass that has operators of its own is not, since it may lack those for copying and comparing."""
    if not isinstance(value, torch.Tensor) or is_subclass(value):
        return False
    return value.layout == torch.strided and not (value.is_quantized or value.is_meta)


def is_subclass(tensor: torch.Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def _contents(container: Any) -> list[Any]:
    return [part for item in container.items() for part in item] if isinstance(container, dict) else list(container)


@contextlib.contextmanager
def in_mode(module: torch.nn.Module, training: bool | None) -> Iterator[None]:
    """Puts the module in this mode for a while; None keeps its own. Random generators are put back too."""
    modes = [(each, each.training) for each in module.modules() if hasattr(each, "training")]
    devices = {each.device.index for each in module.parameters() if each.is_cuda}
    # The fused path of nn.Transformer zeroes padded positions, and no capture takes it.
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    # A trace cannot tell where a weight that autocast has cached came from.
    had_cache = torch.is_autocast_cache_enabled()
    of_python, of_numpy = python_random_state()
    # A model that calls `backward` adds to these.
    gradients = [(each, each.grad) for each in module.parameters() if each.is_leaf]
    try:
        for parameter, _ in gradients:
            parameter.grad = None
        torch.backends.mha.set_fastpath_enabled(False)
        torch.set_autocast_cache_enabled(False)
        torch.clear_autocast_cache()
        if training is not None and any(mode != training for _, mode in modes):
            module.train(training)
        with torch.random.fork_rng(devices), torch.no_grad():
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        torch.set_autocast_cache_enabled(had_cache)
        for parameter, gradient in gradients:
            parameter.grad = gradient
        random.setstate(of_python)
        np.random.set_state(of_numpy)
        # `train` may be overridden to do more than set the flag, as LoRA layers merge their weights there.
        if modes and module.training != modes[0][1]:
            module.train(modes[0][1])
        for each, mode in modes:
            each.training = mode


def exporter_module(name: str) -> Any:
    """A module of PyTorch's TorchScript exporter, which has moved between releases."""
    for package in ("torch.onnx._internal.torchscript_exporter", "torch.onnx._internal"):
        with contextlib.suppress(ImportError):
            return importlib.import_module(f"{package}.{name}")
    return importlib.import_module(f"torch.onnx.{name}")


@contextlib.contextmanager
def in_onnx_export(answer: bool) -> Iterator[None]:
    """Sets what `torch.onnx.is_in_onnx_export()` answers, by which many models choose their code."""
    flags = exporter_module("_globals").GLOBALS
    before, flags.in_onnx_export = flags.in_onnx_export, answer
    try:
        yield
    finally:
        flags.in_onnx_export = before
