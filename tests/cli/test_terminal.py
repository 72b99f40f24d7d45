"""What a terminal is shown, and a pipe is not: colour and progress. And `--timing`."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

import awkward
from commands import call
from judge import program
from saved_models import FIXTURES

MODEL = FIXTURES / "op_deg2rad" / "model.onnx"
COLOUR = re.compile(rb"\x1b\[\d+m")


def on_terminal(*args, when_shown=lambda shown: None, **environment):
    ours, theirs = pty.openpty()
    command = [program(), *map(str, args)]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env={"TERM": "xterm"} | environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
                when_shown(shown)
    os.close(ours)
    return shown


@pytest.mark.parametrize(
    ("environment", "has_colour"),
    [({}, True), ({"NO_COLOR": ""}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour(tmp_path, environment, has_colour):
    for args in [("diff", MODEL, FIXTURES / "op_isin" / "model.onnx"), ("show", tmp_path / "absent.onnx")]:
        shown, piped = on_terminal(*args, **environment), call(*args)
        assert (b"\x1b" in shown) == has_colour and "\x1b" not in piped.stdout + piped.stderr
        assert COLOUR.sub(b"", shown).decode().count("\r\n") == (piped.stdout + piped.stderr).count("\n")


@pytest.fixture
def slow_dot(tmp_path):
    """Stands in for Graphviz, and ends when the file `go` is there, or after `seconds`."""

    def make(seconds):
        script = tmp_path / "dot"
        wait = f"for i in $(seq {int(seconds * 10)}); do [ -e {tmp_path}/go ] && break; sleep 0.1; done"
        script.write_text(f"#!/bin/sh\n{wait}\necho '<svg></svg>'\n")
        script.chmod(0o755)
        return {"SUTURE_DOT": str(script), "PATH": os.environ["PATH"]}

    return make


def test_progress(tmp_path, slow_dot):
    def release(shown):
        if b"suture draw: lay out" in shown:
            (tmp_path / "go").touch()

    args = ["draw", MODEL, "-o", tmp_path / "out.svg"]
    assert call(*args, env=slow_dot(1.2)).stderr == ""
    shown = on_terminal(*args, when_shown=release, **slow_dot(60))
    *lines, last, after = shown.split(b"\r")
    assert (tmp_path / "go").exists() and b" 0 s" not in shown and b"\n" not in shown
    assert last.isspace() and len(last) >= len(lines[-2].rstrip()) and after == b""


def test_names_stay_text(tmp_path):
    a, b = awkward.save(tmp_path / "a.onnx"), awkward.save(tmp_path / "b.onnx", "Tanh")
    custom = awkward.save(tmp_path / "c.onnx", awkward.CONTROLS, "my")
    for args in [
        ("diff", a, b),
        ("show", a, "--graph"),
        ("show", custom),
        ("draw", a),
        ("fix", custom, "-o", b),
        ("check", custom),
    ]:
        shown = on_terminal(*args, NO_COLOR="1").decode()
        assert r"x1b[31m" in shown and not re.search("[\x1b\x07\x9b\u202e]", shown), args
        assert "\nwrote" not in shown, args


def test_timing(tmp_path):
    done = call("fix", MODEL, "-o", tmp_path / "out.onnx", "--simplify", "--timing", "--quiet")
    times = {name: float(seconds) for name, seconds in re.findall(r"^(\w+) +(\d+\.\d+) s$", done.stderr, re.MULTILINE)}
    passes = "read repair lower repair_lowered legalize simplify declare_outputs validate write total"
    assert list(times) == passes.split() and done.stdout == ""
    assert times.pop("total") + 0.005 >= sum(times.values()) > 0
