"""TorchScript's entry points. PyTorch 2.16 has them only in the modules that define them, not in `torch.jit`."""

from torch.jit._script import script
from torch.jit._trace import trace, trace_module

__all__ = ["script", "trace", "trace_module"]
