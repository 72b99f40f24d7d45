"""`--runner`: any program can run the converted model, and one that misbehaves gives a short error."""

import os
import select
import sys

import onnx
import pytest
import torch

import suture
from commands import call
from graph_text import parse

# A device whose Sigmoid is right alone, and wrong where it can be fused with the Mul that reads it.
DEVICE = """
import sys, numpy, onnx, onnxruntime
model, inputs, outputs = sys.argv[1:]
model = onnx.load(model)
hidden = {i for n in model.graph.node if n.op_type == "Mul" for i in n.input} - {o.name for o in model.graph.output}
for node in model.graph.node:
    if node.op_type == "Softplus":
        sys.exit("the device has no Softplus")
    if node.op_type == "Sigmoid" and node.output[0] in hidden:
        node.op_type = "Tanh"
session = onnxruntime.InferenceSession(model.SerializeToString())
results = session.run(None, dict(numpy.load(inputs)))
narrowed = [numpy.array(r, "int32" if r.dtype.kind in "ib" else r.dtype, ndmin=1) for r in results]
numpy.savez(outputs, **{o.name: r for o, r in zip(model.graph.output, narrowed)})
"""


def script(path, text, interpreter="/bin/sh"):
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def device(tmp_path):
    return script(tmp_path / "a device; $HOME", DEVICE, sys.executable)


def saved(tmp_path, body, outputs="float[2,3] y"):
    onnx.save(parse(f"(float[2,3] x) => ({outputs}) {{ {body} }}"), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_narrowed_integers_and_padded_scalars_are_compared_by_value(tmp_path, device):
    body = "y = ArgMax<keepdims = 0>(x)  s = ReduceSum<keepdims = 0>(x)  n = Neg(x)  b = Less(x, n)"
    model = saved(tmp_path, body, "int64[3] y, float s, bool[2,3] b")
    result = suture.verify(model, model, runner=device, data={"x": [[1.0, -2, 3], [2, -3, 1]]})
    assert result and f"the outputs in the runner {device} agree" in result.summary


def test_a_fault_of_fusion_is_cut_down_and_saved(tmp_path, device):
    model = saved(tmp_path, "a = Sin(x)  b = Sigmoid(a)  c = Mul(b, x)  d = Exp(c)  y = Add(d, a)")
    done = call(
        "simplify", model, "-o", tmp_path / "out.onnx", "--verify", "--runner", device, "--save-mismatch", tmp_path
    )
    assert done.returncode == 1 and "right in ONNX Runtime" in done.stderr and not (tmp_path / "out.onnx").exists()
    piece = tmp_path / "piece.onnx"
    assert [node.op_type for node in onnx.load(piece).graph.node] == ["Sigmoid", "Mul"]
    assert suture.verify(piece, piece, runner=device, data=tmp_path / "inputs.npz").outcome == "different"


def test_a_live_export_names_the_line_that_is_refused(device):
    class Net(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.softplus(x.sin())

    with pytest.raises(suture.MismatchError, match=r"(?s)1 node:\n.*Softplus.*# test_runners.py:\d+.*no Softplus"):
        suture.export(Net(), (torch.randn(2, 3),), runner=device)


def test_a_wrong_conversion_is_not_blamed_on_the_runner(tmp_path, device):
    original = saved(tmp_path, "y = Sin(x)").rename(tmp_path / "original.onnx")
    result = suture.verify(original, saved(tmp_path, "y = Cos(x)"), runner=device)
    assert result.outcome == "different" and result.mismatch.runtime == ""


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("echo 'no device is attached' >&2; exit 7", "even on a model of one Relu: it exits with status 7: no device"),
        ("kill -SEGV $$", "it crashes (Segmentation fault)"),
        ("exec sleep 100", "no answer within 1 s"),
        ("cat", "did not write OUT.npz"),
        ('echo garbage > "$3"', "cannot be read"),
        ('head -c 100 "$2" > "$3"', "cannot be read"),
        ('cp "$2" "$3"', "without the outputs"),
    ],
)
def test_a_broken_runner_gives_a_short_error(tmp_path, text, said):
    model, runner = saved(tmp_path, "y = Sin(x)"), script(tmp_path / "runner", text)
    limit = 1 if "sleep" in text else 60
    done = call("fix", model, "-o", tmp_path / "out.onnx", "--verify", "--runner", runner, "--runner-timeout", limit)
    assert done.returncode == 3 and said in done.stderr and done.stderr.count("\n") == 1, done.stderr
    assert not (tmp_path / "out.onnx").exists()


def test_a_runner_that_times_out_leaves_no_children(tmp_path):
    """The pipe ends only when the last process that holds it has."""
    os.mkfifo(tmp_path / "pipe")
    model, runner = (
        saved(tmp_path, "y = Sin(x)"),
        script(tmp_path / "runner", f"(sleep 60; :) > {tmp_path}/pipe & wait"),
    )
    pipe = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    done = call("verify", model, model, "--runner", runner, "--runner-timeout", 1)
    assert done.returncode == 3 and "no answer within 1 s" in done.stderr
    assert select.select([pipe], [], [], 20)[0] and os.read(pipe, 1) == b""
    os.close(pipe)


def test_a_runner_is_never_given_to_a_shell(tmp_path):
    model = saved(tmp_path, "y = Sin(x)")
    done = call("verify", model, model, "--runner", f"touch {tmp_path}/touched")
    assert done.returncode == 2 and "no executable file" in done.stderr and not (tmp_path / "touched").exists()
