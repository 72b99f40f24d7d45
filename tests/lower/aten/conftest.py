import pytest
import torch


@pytest.fixture
def on_cpu():
    """`on_cpu(name, reference)` gives a GPU-only `aten` operator a CPU kernel, so that a trace can record it."""
    with torch.library._scoped_library("aten", "IMPL") as library:

        def register(name, reference):
            library.impl(name, reference, "CPU")
            return getattr(torch.ops.aten, name)

        yield register
