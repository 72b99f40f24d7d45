"""When memory or the standard output fails, the command says so."""

import resource
import subprocess

import onnx
import pytest

from commands import call
from graph_text import parse
from judge import program


@pytest.fixture
def source(tmp_path):
    onnx.save(parse("(float[1,4] x) => (float[1,4] y) { y = Relu(x) }"), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


@pytest.mark.parametrize("words", [["show", "--graph"], ["draw"], ["check", "--json"]], ids=lambda words: words[0])
def test_results_that_cannot_be_printed_are_an_error(source, words):
    with open("/dev/full", "w") as full:
        done = subprocess.run([program(), *words, source], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 3 and "standard output" in done.stderr


def test_running_out_of_memory_is_said(source, tmp_path):
    """Each rule holds its own copy of a long list."""
    (tmp_path / "r.rules").write_text(f"Relu(x) if len([{'1,' * 100_000}1]) == 0 => Neg(x);\n" * 70)
    flags = ["-o", tmp_path / "out.onnx", "--rules", tmp_path / "r.rules"]
    done = call(
        "rewrite", source, *flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (200 << 20,) * 2)
    )
    assert done.returncode == 1 and "out of memory" in done.stderr and not (tmp_path / "out.onnx").exists()
