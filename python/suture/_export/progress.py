"""Tells the user what an export is doing, and keeps a record of it for the result."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple


class Stage(NamedTuple):
    name: str
    seconds: float


class Progress:
    """Prints on the stderr that it was made under, since an export redirects that to silence PyTorch."""

    def __init__(self, verbose: bool | None):
        self.stages: list[Stage] = []
        self._stream = None if verbose is False else sys.stderr
        self._is_terminal = self._stream is not None and self._stream.isatty()
        self._is_verbose = bool(verbose)

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Stages do not nest. The line with the time is the longer one, so it covers the line that named the stage."""
        if self._is_terminal:
            self._print(f"{name} ...", end="\r")
        started = time.perf_counter()
        try:
            yield
        finally:
            self.stages.append(stage := Stage(name, time.perf_counter() - started))
            self.say_among_stages(f"{name}, {stage.seconds:.1f} s")

    def say_among_stages(self, line: str) -> None:
        if self._is_terminal or self._is_verbose:
            self._print(line)

    def say(self, line: str, in_full: str = "") -> None:
        """`verbose=True` prints `in_full` instead, if there is such a text."""
        self._print(in_full if self._is_verbose and in_full else line)

    def _print(self, text: str, end: str = "\n") -> None:
        if self._stream is not None:
            # Indented, a line of the model's text cannot pass for one of suture's.
            shown = "\n    ".join(map(_printable, text.split("\n")))
            print(f"suture: {shown}", end=end, file=self._stream, flush=True)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
