"""What `suture.export` says while it works: its stages on a terminal, and everywhere why it gave a capture up."""

import contextlib
import os
import pty
import re

import pytest
import torch
from torch import nn

import suture
from exporting import export, line_of, refusal

X = torch.ones(2, 3)
STAGES = ["running the example", "choosing sizes", "capturing with torch.export", "converting", "verifying", "writing"]


class EarlyExit(nn.Module):
    def forward(self, x):
        if x.mean() > 0:
            return x + 1
        return x.relu()


@torch.library.custom_op("progress::opaque", mutates_args=())
def opaque(x: torch.Tensor) -> torch.Tensor:
    return x + 1


opaque.register_fake(torch.empty_like)


class Terminal:
    """A pseudo-terminal, and what it has been sent so far with each time replaced by T."""

    def __init__(self):
        self._ours, theirs = pty.openpty()
        self.stream, self._shown = os.fdopen(theirs, "w"), b""

    def shown(self):
        # The kernel passes the text on in its own time, so a mark tells when all of it has come.
        os.write(self.stream.fileno(), b"\0")
        while not self._shown.endswith(b"\0"):
            self._shown += os.read(self._ours, 4096)
        self._shown = self._shown.removesuffix(b"\0")
        return without_times(self._shown.decode().replace("\r\n", "\n"))

    def close(self):
        self.stream.close()
        os.close(self._ours)


@pytest.fixture
def terminal():
    with contextlib.closing(Terminal()) as opened:
        yield opened


def without_times(text):
    return re.sub(r", \d+\.\d s$", ", T", text, flags=re.MULTILINE)


def place_of(thing, text):
    return line_of(thing, text).partition(": ")[0]


def test_a_terminal_is_shown_each_stage_and_then_its_time(terminal, tmp_path):
    with contextlib.redirect_stderr(terminal.stream):
        exported = export(nn.Linear(3, 2), X, tmp_path / "m.onnx")
    lines = "".join(f"suture: {name} ...\rsuture: {name}, T\n" for name in STAGES)
    assert terminal.shown().startswith(lines + "suture: captured with torch.export, and verified")
    assert ([stage.name for stage in exported.stages], exported.given_up) == (STAGES, [])


def test_a_stage_is_named_while_it_runs_and_a_reason_comes_before_the_next_capture(terminal):
    seen = []

    def model(x):
        seen.append(terminal.shown())
        return x + 1 if x.mean() > 0 else x

    with contextlib.redirect_stderr(terminal.stream):
        export(model, X)
    assert seen[0] == "suture: running the example ...\r"
    tracing = next(each for each in seen if "capturing with torch.jit.trace" in each)
    assert "suture: gave up torch.export: " in tracing


def test_a_pipe_is_told_only_the_reasons_and_the_result(capsys):
    exported = export(EarlyExit(), X)
    reason, summary = capsys.readouterr().err.splitlines()
    assert reason.startswith("suture: gave up torch.export: GuardOnDataDependentSymNode")
    assert place_of(EarlyExit, "if x.mean()") in reason and len(reason) < 280
    assert summary.startswith("suture: captured with torch.jit.script")
    [(capture, why)] = exported.given_up
    assert capture == "torch.export" and line_of(EarlyExit, "if x.mean()") in why


def test_verbose_prints_the_times_and_the_whole_reasons_on_a_pipe(capsys):
    export(EarlyExit(), X, verbose=True)
    said = without_times(capsys.readouterr().err)
    assert "suture: capturing with torch.jit.script, T\n" in said and "\r" not in said
    assert f"{os.path.dirname(__file__)}/{line_of(EarlyExit, 'if x.mean()')}\n" in said


def test_verbose_false_prints_nothing_and_the_result_keeps_the_reasons(terminal):
    with contextlib.redirect_stderr(terminal.stream):
        exported = export(EarlyExit(), X, verbose=False)
    assert terminal.shown() == ""
    assert [capture for capture, _ in exported.given_up] == ["torch.export"]
    assert "capturing with torch.jit.script" in dict(exported.stages)


def test_a_process_without_stderr_prints_nothing(capsys):
    with contextlib.redirect_stderr(None):
        assert export(EarlyExit(), X).verified
    assert capsys.readouterr() == ("", "")


def test_the_line_that_torchscript_refuses_is_named(capsys):
    class Generating(nn.Module):
        def forward(self, x):
            y = sum({x, x + 1})
            return y + 1 if x.mean() > 0 else y

    export(Generating(), X)
    [reason] = [line for line in capsys.readouterr().err.splitlines() if "gave up torch.jit.script" in line]
    assert place_of(Generating, "sum(") in reason


def test_a_capture_at_other_sizes_is_announced(capsys):
    def padded(x):
        return nn.functional.pad(x, (0, -x.shape[1] % 4)) if x.shape[1] % 4 else x

    export(padded, torch.ones(2, 8), dynamic_axes={"x": {1: "n"}})
    reason, again, *_ = capsys.readouterr().err.splitlines()
    assert reason.startswith("suture: gave up torch.export: on other inputs (x [")
    assert again == "suture: capturing again with torch.export, at the sizes that failed"


def test_a_second_search_with_numbers_fixed_is_announced(capsys):
    def scaled(x, level):
        return x * {1: 0.5, 2: 2.0, 3: 7.0}[level]

    exported = export(scaled, (X, 2), input_names=["x", "level"], expect=["fixed at the example's: level"])
    said = capsys.readouterr().err
    before, found, _ = said.partition("starting again with these numbers fixed")
    assert found and before.count("gave up") == len(exported.given_up) > 0


def test_a_fault_is_not_buried_under_the_shapes_of_a_cache(capsys):
    def summed(x, cache):
        return x + sum(cache) + torch.compiler.is_compiling()

    export(summed, (X, [torch.ones(3) for _ in range(40)]))
    reason = capsys.readouterr().err.splitlines()[0]
    assert '(x [2, 3], cache_0 [3], more of these shapes) the output "output" differs' in reason


@pytest.mark.parametrize("verbose", [None, True])
def test_text_from_a_model_cannot_steer_the_terminal(terminal, verbose):
    def hostile(x):
        if torch.compiler.is_compiling():
            raise ValueError("\x1b[2J\x07\x9b\u202e")
        return x + 1

    with contextlib.redirect_stderr(terminal.stream):
        export(hostile, X, verbose=verbose)
    assert r"gave up torch.export: ValueError: \x1b[2J\x07\x9b\u202e" in terminal.shown()
    assert all(each.isprintable() or each in "\r\n" for each in terminal.shown())


def test_a_stage_that_raises_ends_its_line(terminal):
    with contextlib.redirect_stderr(terminal.stream), pytest.raises(suture.UsageError):
        suture.export(nn.Linear(4, 2), X)
    assert terminal.shown() == "suture: running the example ...\rsuture: running the example, T\n"


def test_an_operator_without_a_lowering_is_named_with_its_line(capsys):
    class Opaque(nn.Module):
        def forward(self, x):
            return opaque(x)

    refusal(Opaque(), X, capture="export")
    reason = capsys.readouterr().err.splitlines()[0]
    assert reason.startswith("suture: gave up torch.export: ") and "progress::opaque" in reason
    assert place_of(Opaque, "opaque(x)") in reason
