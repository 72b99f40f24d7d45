"""The warning and the error of an export."""

import contextlib
import io
import logging
import re
import textwrap
import warnings
from collections.abc import Iterator

from suture import ModelError


class ExportWarning(UserWarning):
    """The ONNX model is not quite what was asked for, or something about it was not verified."""


class MismatchError(ModelError):
    """The ONNX model does not match the PyTorch model."""


def cause_of(error: BaseException) -> str:
    """One line of an error of PyTorch's, which may run to pages."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return f"{type(error).__name__}: {lines[0].rstrip(':')[:240]}" if lines else type(error).__name__


def in_brief(reason: str) -> str:
    """The start of a reason on one line, and its first source line, even if that comes later."""
    text = re.sub(r"[^\s(]*/(?=[^\s/]+:\d)", "", reason)
    brief = textwrap.shorten(text, 200, placeholder=" ...")
    place = re.search(r"[^\s(]+\.py:\d+", text)
    return f"{brief} at {place[0]}" if place and place[0] not in brief else brief


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """PyTorch logs and prints whole graphs when a capture fails, which is routine here."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)
