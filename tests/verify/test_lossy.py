"""Measuring how close a lossy model is."""

import json

import numpy as np
import onnx
import pytest

import suture
from commands import call
from edited import Editing
from graph_text import normal, parse

X = normal(200, 32, seed=1)
U, V, W = (normal(32, 32, seed=seed) / 5 for seed in (2, 3, 4))


def network(v=V, last="y = Identity(c)", output="float[N,32] y"):
    nodes = '["one"] a = MatMul(x, u)  ["two"] b = MatMul(a, v)  ["three"] c = MatMul(b, w)'
    return parse(f"(float[N,32] x) => ({output}) {{ {nodes}  {last} }}", u=U, v=v, w=W)


def compared(a, b, **options):
    return suture.verify(suture.load(a), suture.load(b), data={"x": X}, **options)


NOISY = V + normal(32, 32, seed=5) / 25
RIGHT, GOT = (X.astype(np.float64) @ U @ v @ W for v in (V, NOISY))
AGREEMENT = np.mean(RIGHT.argmax(1) == GOT.argmax(1))


@pytest.mark.parametrize("last", ["y = Identity(c)", "y = Softmax(c)"])
def test_the_figures_are_those_of_their_definitions(last):
    result = compared(network(last=last), network(NOISY, last), lossy=True)
    p, q = (np.exp(each) / np.exp(each).sum(1, keepdims=True) for each in (RIGHT, GOT))
    right, got = (p, q) if "Softmax" in last else (RIGHT, GOT)
    figures = result.similarity["y"]
    assert result and figures.top1 == AGREEMENT < 0.9
    assert figures.cosine == pytest.approx((right * got).sum() / np.linalg.norm(right) / np.linalg.norm(got), 1e-5)
    assert figures.relative_error == pytest.approx(np.linalg.norm(got - right) / np.linalg.norm(right), 1e-4)
    assert figures.divergence == pytest.approx((p * np.log(p / q)).sum(1).mean(), 1e-3)
    assert result.layer_costs == {
        "two": pytest.approx(np.linalg.norm(X @ U @ (NOISY - V)) / np.linalg.norm(X @ U @ V), 1e-4)
    }


@pytest.mark.parametrize(
    ("floor", "met", "missed"), [("min_cosine", 0.9, 0.999), ("min_top1", 0.5, 0.95), ("max_divergence", 0.5, 1e-3)]
)
def test_floors(floor, met, missed):
    assert compared(network(), network(NOISY), **{floor: met})
    assert compared(network(), network(NOISY), **{floor: missed}).outcome == "different"
    with pytest.raises(suture.UsageError):
        compared(network(), network(NOISY), **{floor: -1})


def test_labels_are_counted():
    a, b = (network(v, "y = ArgMax<axis=1, keepdims=0>(c)", "int64[N] y") for v in (V, NOISY))
    assert compared(a, b, lossy=True).similarity["y"].top1 == AGREEMENT
    assert compared(a, b, min_cosine=0.5).outcome == "not_verified"


def test_a_broken_model_fails_without_a_floor():
    assert compared(network(), network(V.T.copy()), lossy=True).outcome == "different"
    assert compared(network(), network(V * 3), lossy=True).outcome == "different"
    assert "NaNs" in compared(network(), network(V * np.nan), min_top1=0).summary
    labels = [network(v, "y = ArgMax<axis=1, keepdims=0>(c)", "int64[N] y") for v in (V, -V)]
    assert compared(*labels, lossy=True).outcome == "different"


@pytest.mark.parametrize("flags", [(), ("--target", "onnxruntime"), ("--dtype", "float16")])
def test_nothing_is_written_below_a_floor(tmp_path, flags):
    edit = Editing(tmp_path)
    said = edit.refusal(1, network(), "--quantize", "int4", *flags, "--min-cosine", "0.9999")
    assert "cosine similarity under 0.9999" in said and "add the largest relative error" in said
    assert "top-1 agreement" in edit(network(), "--quantize", "int4", *flags, "--min-cosine", "0.95").said


def test_the_command_and_its_report(tmp_path):
    onnx.save(network(), a := tmp_path / "a.onnx")
    onnx.save(network(NOISY), b := tmp_path / "b.onnx")
    assert call("verify", a, b).returncode == 1
    done = call("verify", a, b, "--lossy", "--report", tmp_path / "report.json")
    assert done.returncode == 0 and "made-up inputs" in done.stdout
    found = json.loads((tmp_path / "report.json").read_text())["verification"]
    assert 0.9 < found["similarity"][0]["cosine"] < 1 and found["layer_costs"][0]["node"] == "two"
