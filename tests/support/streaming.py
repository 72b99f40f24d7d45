"""Runs a model that keeps state for several calls in a row."""

import numpy as np
import torch
from onnx import helper
from torch.utils import _pytree as pytree

import judge
from saved_models import Converted


class Stream(Converted):
    def zero_state(self):
        """Zeros for each input that has an output `NAME.next`, with 0 for each size that is not fixed."""
        types = {port.name: port.type.tensor_type for port in self.graph.input if f"{port.name}.next" in self.outputs}
        return {
            name: np.zeros([d.dim_value for d in kind.shape.dim], helper.tensor_dtype_to_np_dtype(kind.elem_type))
            for name, kind in types.items()
        }

    def follows(self, module, calls, tolerance=1e-4, **first):
        """Each call is a tensor or a tuple of arguments. `first` is the state that does not start as zeros."""
        session, state = judge.session(self.path), self.zero_state() | first
        for number, call in enumerate(calls):
            arguments = call if isinstance(call, tuple) else (call,)
            feed = dict(zip(self.inputs, map(np.asarray, arguments), strict=False))
            outputs = dict(zip(self.outputs, judge.run(session, feed | state), strict=True))
            state = {name: outputs.pop(f"{name}.next") for name in state}
            expected = module(*pytree.tree_map_only(torch.Tensor, torch.clone, arguments))
            for got, tensor in zip(outputs.values(), pytree.tree_leaves(expected), strict=True):
                how = judge.difference(got, tensor.detach().numpy(), tolerance, tolerance)
                assert how is None, f"call {number}: the output {how}"
