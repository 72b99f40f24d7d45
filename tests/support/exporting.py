"""What the tests of `suture.export` share. They need only NumPy and PyTorch, so they run under any release of it."""

import ast
import inspect
import os
import re
import warnings

import numpy as np
import pytest
import torch
from torch.utils import _pytree as pytree

import suture


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def export(*args, expect=(), **kwargs):
    """Each of `expect` must be part of a warning, and there must be no other."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exported = suture.export(*args, **kwargs)
    said = [str(each.message) for each in caught if each.category is suture.ExportWarning]
    assert [part for part in expect if not any(part in text for text in said)] == [], said
    assert [text for text in said if not any(part in text for part in expect)] == [], said
    return exported


def refusal(*args, **kwargs):
    with pytest.raises(suture.ModelError) as caught:
        suture.export(*args, **kwargs)
    return str(caught.value)


def advised(message):
    """What a refusal offers for `assume`."""
    return ast.literal_eval(re.search(r"assume=(\[.*?\])", message)[1])


def line_of(thing, text):
    """The first line of a function or class that holds `text`, as messages show it."""
    lines, first = inspect.getsourcelines(thing)
    number, line = next((number, line) for number, line in enumerate(lines, first) if text in line)
    return f"{os.path.basename(inspect.getfile(thing))}:{number}: {line.strip()}"


def ports(values):
    return {value.name: list(value.shape) for value in values}


def assert_gives(model, feed, expected, tolerance=1e-4):
    """`model` is a path or the result of an export, and `feed` has a tensor for each input, in order."""
    session = suture.Session(getattr(model, "model", model))
    got = session.run({port.name: tensor.numpy() for port, tensor in zip(session.inputs, feed, strict=True)})
    for array, tensor in zip(got, pytree.tree_leaves(expected), strict=True):
        np.testing.assert_allclose(array, tensor.detach().numpy(), tolerance, tolerance, strict=True)


def assert_matches(model, module, *feed, tolerance=1e-4):
    assert_gives(model, feed, module(*(tensor.clone() for tensor in feed)), tolerance)
