"""Programs outside the checkout build against the installed library: those of the docs, and one of mistakes."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import doc_pages
import judge
from judge import ROOT

EXAMPLES = doc_pages.blocks(ROOT / "docs/reference/cpp.md", "cpp")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage, build = tmp_path_factory.mktemp("stage"), Path(judge.program()).parent
    output_of("meson", "install", "-C", build, "--no-rebuild", "--quiet", "--destdir", stage)
    options = json.loads((build / "meson-info" / "intro-buildoptions.json").read_text())
    return stage / next(each["value"] for each in options if each["name"] == "prefix").lstrip("/")


def run_program(source, prefix, folder):
    (folder / "main.cpp").write_text(source)
    (folder / "fixtures").symlink_to(ROOT / "fixtures")
    (found,) = prefix.rglob("suture.pc")
    flags = output_of("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", found)
    output_of("g++", "-std=c++20", "-Wall", "-Werror", "main.cpp", *shlex.split(flags), cwd=folder)
    return output_of("./a.out", cwd=folder, env={"PATH": os.defpath})


def run_model(path, x):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: x})


def test_headers_need_only_the_standard_library(prefix):
    included = {name for path in prefix.rglob("*.hpp") for name in re.findall(r"#include .(.*).", path.read_text())}
    assert "vector" in included
    assert all(re.fullmatch(r"[a-z_]+", name) or (prefix / "include" / name).exists() for name in included)


def test_the_program_runs(prefix, tmp_path):
    model = ROOT / "fixtures/exports/core_cond_pt/model.pt"
    output_of(prefix / "bin/suture", "export", model, "--input", "x:f32[n,4]", "-o", tmp_path / "out.onnx", env={})
    assert onnx.load(tmp_path / "out.onnx").graph.input[0].name == "x"


def test_editing(prefix, tmp_path):
    assert "Relu gives float32" in run_program(EXAMPLES[0], prefix, tmp_path)
    data = np.load(ROOT / "fixtures/damaged/duplicate_opset_import/data1.npz")
    clipped, inner = run_model(tmp_path / "clipped.onnx", data["in0"])
    np.testing.assert_allclose(clipped, np.minimum(data["out0"], 0.1), atol=1e-5)
    assert data["out0"].max() > 0.1 and inner.min() == 0


def test_rewriting(prefix, tmp_path):
    run_program(EXAMPLES[1], prefix, tmp_path)
    assert "Tanh" in [node.op_type for node in onnx.load(tmp_path / "gate.onnx").graph.node]
    data = np.load(ROOT / "fixtures/exports/op_custom_symbolic/data1.npz")
    for index, result in enumerate(run_model(tmp_path / "gate.onnx", data["in0"])):
        np.testing.assert_allclose(result, data[f"out{index}"], atol=1e-5)


def test_converting(prefix, tmp_path):
    (example,) = EXAMPLES[2:]
    expected = torch.jit.load(ROOT / "fixtures/exports/core_cond_pt/model.pt")(torch.tensor([[1.0, 2, 3, 4]]))
    first = expected[0] if isinstance(expected, tuple) else expected
    printed = run_program(example, prefix, tmp_path).split()
    np.testing.assert_allclose(np.array(printed, float), first.detach().ravel(), atol=1e-4)


def test_exceptions_cross_into_the_program(prefix, tmp_path):
    source = """
        #include <iostream>
        #include <suture/graph.hpp>
        using namespace suture::graph;
        template <class Thrown> void attempt(const auto& action) {
          try { action(); } catch (const Thrown& error) { std::cout << error.what() << '\\n'; }
        }
        int main() {
          const Model model(20);
          const Node node = model.add_node("Relu", {model.add_input("x", {"float32", Shape{"n", 2}})});
          attempt<Failure>([&] { model.save("none.onnx"); });
          // The engine takes this type for a sign of a damaged file, when it comes from its own rules.
          const auto failing = [](const Match&) -> Operands { throw std::out_of_range("mine"); };
          attempt<std::out_of_range>([&] { model.rewrite(Rules().add_lowering("Relu", failing)); });
          model.cleanup();
          attempt<StaleHandle>([&] { node.op(); });
          attempt<StaleHandle>([&] { op("Relu", {1.0}); });
        }"""
    printed = run_program(source, prefix, tmp_path)
    assert re.search("returns no tensor.*mine.*has been removed.*is running", printed, re.DOTALL)
