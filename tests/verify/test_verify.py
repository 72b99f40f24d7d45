"""`suture verify` and `--verify`: right conversions pass, wrong ones are caught, and nothing passes by default."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
import torchvision
from torch.nn import functional

from saved_models import FIXTURES, Calls, Converted, attempt, program, scripted, traced


@pytest.mark.parametrize(
    ("command", "model"),
    [
        ("export", "core_cond_pt2_t213/model.pt2"),
        ("export", "core_index_put_pt2_t213/model.pt2"),
        ("export", "core_lift_fresh_pt/model.pt"),
        ("fix", "core_cond_aten/model.onnx"),
        ("fix", "core_sdxl_aten/model.onnx"),
        ("fix", "op_sdpa_causal/model.onnx"),
    ],
)
def test_right_conversions_pass(tmp_path, command, model):
    status, said = attempt(command, FIXTURES / model, "-o", tmp_path / "out.onnx", "--verify")
    assert status == 0 and "Verified" in said and "No input reached" not in said, said


def rarely(x):
    return torch.cond(x.mean() > 50, lambda y: y.cos(), lambda y: y.sin(), (x,))


WRONG = {
    "axis": (lambda x: x.softmax(1), "aten::softmax(x, ...) => Softmax(x, axis=0);"),
    "epsilon": (
        lambda x: functional.layer_norm(x, [4], torch.ones(4)),
        "aten::layer_norm(x, n, w, ...) => LayerNormalization(x, w, epsilon=0.000001);",
    ),
    "branch": (rarely, "aten::cos(x) => Sin(x);"),
    "size": (lambda x: x.mean(0), "aten::mean(x, ...) => Div(ReduceSum(x, [0], keepdims=0), 4.0);"),
    "one": (
        lambda x: x.roll(1, 0),
        "aten::roll(x, ...) => Concat(Slice(x, [-1], [99]), Slice(x, [0], [1]), Slice(x, [1], [-1]), axis=0);",
    ),
    "negative": (lambda x: x.abs() + 1, "aten::abs(x) => Identity(x);"),
    "approximation": (functional.gelu, 'aten::gelu(x) => Gelu(x, approximate="tanh");'),
    "order": (lambda x: x - x.exp(), "aten::sub(a, b) => Sub(b, a);"),
    "rounding": (lambda x: (x * 4).long() // 3, "aten::floor_divide(a, b) => Div(a, b);"),
    "nan": (lambda x: x.sqrt() * 2, "aten::sqrt(x) => Sqrt(Abs(x));"),
}


@pytest.mark.parametrize("fault", WRONG)
def test_wrong_rule_is_caught_and_named(tmp_path, fault):
    function, rule = WRONG[fault]
    path = program(tmp_path, Calls(function), torch.randn(4, 4), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
    (tmp_path / "my.rules").write_text(f"wrong_{fault}: {rule}")
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--verify", "--rules", tmp_path / "my.rules")
    assert status == 1 and "differ" in said and re.search(f"by your rules +wrong_{fault} ", said), said
    assert re.search(r"at the lines .*\.py:\d+", said), said
    assert not (tmp_path / "out.onnx").exists()


def test_wrong_rule_in_a_trace_is_placed(tmp_path):
    path = traced(tmp_path, Calls(lambda x: (x.sin().abs() + 1).log()), torch.randn(5))
    (tmp_path / "my.rules").write_text("careless: aten::abs(x) => Relu(x);")
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--verify", "--rules", tmp_path / "my.rules")
    assert status == 1 and "(Relu)" in said and "careless" in said and "test_verify.py:" in said, said


def test_wrong_rule_that_leaves_no_node_is_named(tmp_path):
    path = program(tmp_path, Calls(lambda x: x.abs().exp()), torch.randn(5))
    (tmp_path / "my.rules").write_text("careless: Abs(x) => x;")
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--verify", "--rules", tmp_path / "my.rules")
    assert status == 1 and "careless" in said, said


def reproduced(folder):
    """The operators of the two saved models, once `verify` has found them to differ on the saved inputs."""
    paths = [folder / "original.onnx", folder / "converted.onnx"]
    status, said = attempt("verify", *paths, "--data", folder / "inputs.npz")
    assert status == 1 and "The results differ" in said, said
    assert set(np.load(folder / "inputs.npz")) == {value.name for value in onnx.load(paths[1]).graph.input}
    return [[node.op_type for node in onnx.load(path).graph.node if node.op_type != "Constant"] for path in paths]


def written_in_place(x):
    y = x.sin()
    y[0] += 1
    return y.abs()


@pytest.mark.parametrize("save", [program, traced])
def test_mismatching_piece_is_saved(tmp_path, save):
    path = save(tmp_path, Calls(lambda x: (x.sin().abs() + 1).log()), torch.randn(5))
    (tmp_path / "my.rules").write_text("careless: aten::abs(x) => Relu(x); innocent: aten::sin(x) => Sin(x);")
    flags = ["--verify", "--rules", tmp_path / "my.rules", "--save-mismatch", tmp_path / "bug"]
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", *flags)
    assert status == 1 and "That piece" in said and "careless" in said and "innocent" not in said, said
    assert reproduced(tmp_path / "bug") == [["abs"], ["Relu"]]


def test_piece_that_lacks_a_write_is_not_saved_for_the_whole(tmp_path):
    path = program(tmp_path, Calls(written_in_place), torch.randn(5, 4))
    (tmp_path / "my.rules").write_text("careless: aten::abs(x) => Relu(x);")
    flags = ["--verify", "--rules", tmp_path / "my.rules", "--save-mismatch", tmp_path / "bug"]
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", *flags)
    assert status == 1 and "whole models" in said and "careless" in said, said
    assert "add_" in reproduced(tmp_path / "bug")[0]


def test_saving_a_mismatch_replaces_no_input(tmp_path):
    a, b = (
        onnx_file(tmp_path / "original.onnx", "t = Abs(x) y = Neg(t)"),
        onnx_file(tmp_path / "b.onnx", "t = Abs(x) y = Exp(t)"),
    )
    before = a.read_bytes()
    status, said = attempt("verify", a, b, "--save-mismatch", tmp_path)
    assert status == 1 and "differ" in said and "would replace" in said and a.read_bytes() == before


def test_saved_mismatch_comes_with_its_command(tmp_path):
    scaled = "a = Abs(x) c = Constant<value_float = {}>() t = Mul(a, c) y = Neg(t)"
    a, b = onnx_file(tmp_path / "a.onnx", scaled.format(1.0)), onnx_file(tmp_path / "b.onnx", scaled.format(1.00001))
    _, said = attempt("verify", a, b, "--rtol", 0, "--atol", 1e-7, "--save-mismatch", tmp_path / "bug")
    status, said = attempt(*re.search(r"^  suture (.*)", said, re.MULTILINE)[1].split())
    assert status == 1 and 'the output "t" differs' in said and "The inputs were a:" in said, said


def test_pytorch_runs_both_sides(tmp_path):
    for name, function in [("a", lambda x: x * 2), ("b", lambda x: x + x), ("c", lambda x: x * x)]:
        traced(tmp_path, Calls(function), torch.randn(3)).rename(tmp_path / f"{name}.pt")
    assert attempt("verify", tmp_path / "a.pt", tmp_path / "b.pt")[0] == 0
    status, said = attempt("verify", tmp_path / "a.pt", tmp_path / "c.pt")
    assert status == 1 and "The results differ" in said, said
    status, said = attempt("export", tmp_path / "a.pt", "-o", tmp_path / "out.onnx", "--no-lower", "--verify")
    assert status == 0 and "Verified" in said, said


@pytest.mark.parametrize("save", [program, traced])
def test_torchvision(tmp_path, save):
    boxes = torch.tensor([[0.0, 1, 1, 6, 5]])
    path = save(tmp_path, Calls(lambda x: torchvision.ops.roi_align(x, boxes, 2)), torch.randn(1, 2, 8, 8))
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--verify")
    assert status == 0 and "Verified" in said, said


LIBRARY = """#include <torch/csrc/stable/library.h>
static void leave_as_it_is(StableIValue*, uint64_t, uint64_t) {}
STABLE_TORCH_LIBRARY(mine, library) { library.def("same(Tensor x) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(mine, CPU, library) { library.impl("same", &leave_as_it_is); }
"""


def test_operator_library(tmp_path):
    headers = Path(torch.__file__).parent / "include"
    compiler = ["g++", "-std=c++20", "-shared", "-fPIC", f"-I{headers}", "-x", "c++", "-", "-o", tmp_path / "mine.so"]
    subprocess.run(compiler, input=LIBRARY, text=True, check=True)
    model = onnx.load(onnx_file(tmp_path / "in.onnx", "y = mine.same(x)"))
    model.opset_import.add(domain="mine", version=1)
    onnx.save(model, tmp_path / "in.onnx")

    def fixed(replacement, library):
        (tmp_path / "my.rules").write_text(f"mine::same(x) => {replacement};")
        flags = ["-o", tmp_path / "out.onnx", "--rules", tmp_path / "my.rules", "--verify"]
        return attempt(
            "fix", tmp_path / "in.onnx", *flags, env=os.environ | {"SUTURE_OPERATOR_LIBRARIES": str(library)}
        )[1]

    assert "not verified" in fixed("Identity(x)", "")
    assert "Verified" in fixed("Identity(x)", tmp_path / "mine.so")
    assert "The results differ" in fixed("Neg(x)", tmp_path / "mine.so")


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: (-x.abs() - 1).sqrt(), "NaN"),
        (lambda x: x + torch.rand_like(x), "random"),
        (lambda x: functional.dropout(x, 0.5, training=True), "each time"),
    ],
)
def test_what_proves_nothing_is_not_a_pass(tmp_path, function, cause):
    path = traced(tmp_path, Calls(function), torch.randn(30))
    status, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--verify", "--assume", "training")
    assert status == 1 and "not verified" in said and cause in said, said
    assert not (tmp_path / "out.onnx").exists()


def picky(x: torch.Tensor):
    assert bool((x == 7).all()), "wants sevens"
    return x * 2


def test_original_that_needs_real_inputs(tmp_path):
    path = scripted(tmp_path, picky)
    out = Converted(path, tmp_path, "x:float32[2,3]").path
    status, said = attempt("verify", path, out)
    assert status == 1 and "not verified" in said and "wants sevens" in said and "--data" in said, said
    sevens = np.full((2, 3), 7, np.float32)
    np.savez(tmp_path / "named.npz", x=sevens)
    np.savez_compressed(tmp_path / "placed.npz", in0=np.asfortranarray(sevens, np.float64))
    assert attempt("verify", path, out, "--data", tmp_path / "named.npz", "--data", tmp_path / "placed.npz")[0] == 0


def onnx_file(path, body, inputs="float[N,3] x", outputs="float[N,3] y"):
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> g ({inputs}) => ({outputs}) {{ {body} }}'),
        path,
    )
    return path


@pytest.fixture
def nearly_same(tmp_path):
    scaled = "c = Constant<value_float = {}>() t = Mul(x, c) y = Neg(t)"
    return onnx_file(tmp_path / "a.onnx", scaled.format(1.0)), onnx_file(tmp_path / "b.onnx", scaled.format(1.01))


def test_tolerances(nearly_same):
    a, b = nearly_same
    assert attempt("verify", a, a)[0] == 0
    assert attempt("verify", a, b)[0] == 1
    assert attempt("verify", a, b, "--rtol", 0.02)[0] == 0
    assert attempt("verify", a, b, "--atol", 0.03)[0] == 0


def test_seed_decides_the_inputs(nearly_same):
    assert attempt("verify", *nearly_same) == attempt("verify", *nearly_same)
    assert attempt("verify", *nearly_same) != attempt("verify", *nearly_same, "--seed", 1)


@pytest.mark.parametrize(
    ("arrays", "status", "cause"),
    [({"z": np.ones(3)}, 2, "in0"), ({"x": np.ones(3)}, 2, "float32[N,3]"), ({"x": np.array([{}])}, 3, "no array")],
)
def test_data_that_does_not_fit(tmp_path, nearly_same, arrays, status, cause):
    np.savez(tmp_path / "data.npz", **arrays)
    code, said = attempt("verify", *nearly_same, "--data", tmp_path / "data.npz")
    assert code == status and cause in said, said


def test_other_dtype_differs(tmp_path):
    a = onnx_file(tmp_path / "a.onnx", "y = Identity(x)")
    b = onnx_file(tmp_path / "b.onnx", "y = Cast<to = 11>(x)", outputs="double[N,3] y")
    status, said = attempt("verify", a, b)
    assert status == 1 and "float64" in said


def test_custom_operator_in_the_result_is_not_a_mismatch(tmp_path, nearly_same):
    (tmp_path / "my.rules").write_text("Neg(x) => com.example::Flip(x);")
    flags = ["--rules", tmp_path / "my.rules", "--verify"]
    status, said = attempt("rewrite", nearly_same[0], "-o", tmp_path / "out.onnx", *flags)
    assert status == 1 and "not verified" in said and "Flip" in said, said


def test_indices_are_kept_in_range(tmp_path):
    path = onnx_file(tmp_path / "a.onnx", "y = Gather(x, i)", "float[2] x, int64[N,8] i", "float[N,8] y")
    assert attempt("verify", path, path)[0] == 0


def test_unreached_branch_is_told(tmp_path):
    body = """top = ReduceMax<keepdims = 0>(x) never = IsNaN(top)
        y = If(never) <then_branch = t () => (float[N,3] a) { a = Neg(x) },
                       else_branch = e () => (float[N,3] b) { b = Abs(x) }>"""
    path = onnx_file(tmp_path / "a.onnx", body)
    status, said = attempt("verify", path, path)
    assert status == 0 and "No input reached the then branch" in said and "else" not in said, said


def test_loop_that_never_ends_on_some_inputs(tmp_path):
    body = """go = Constant<value = bool {1}>()
        y = Loop("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool again, float[2] w) {
            w = Identity(v) top = ReduceMax<keepdims = 0>(v)
            zero = Constant<value_float = 0.0>() again = Less(top, zero) }>"""
    path = onnx_file(tmp_path / "a.onnx", body, "float[2] x", "float[2] y")
    np.savez(tmp_path / "data.npz", x=np.float32([-1, -1]))
    status, said = attempt("verify", path, path, "--data", tmp_path / "data.npz")
    assert status == 1 and "does not finish" in said, said


def test_outputs_are_paired_by_name(tmp_path):
    def pair(name, first, second, body):
        return onnx_file(tmp_path / name, body, outputs=f"float[N,3] {first}, float[N,3] {second}")

    original = pair("a.onnx", "p", "q", "p = Relu(x) q = Neg(x)")
    assert attempt("verify", original, pair("reordered.onnx", "q", "p", "p = Relu(x) q = Neg(x)"))[0] == 0
    assert attempt("verify", original, pair("renamed.onnx", "r", "s", "r = Relu(x) s = Neg(x)"))[0] == 0
    assert attempt("verify", original, pair("swapped.onnx", "q", "p", "q = Relu(x) p = Neg(x)"))[0] == 1


@pytest.mark.parametrize(
    ("dtype", "right", "wrong"),
    [
        ("float", "y = Relu(x)", "r = Relu(x) six = Constant<value_float = 6.0>() y = Min(r, six)"),
        ("int64", "y = Abs(x)", "y = Identity(x)"),
    ],
)
def test_what_is_wrong_only_on_extreme_inputs(tmp_path, dtype, right, wrong):
    ports = f"{dtype}[N,9] x", f"{dtype}[N,9] y"
    a, b = onnx_file(tmp_path / "a.onnx", right, *ports), onnx_file(tmp_path / "b.onnx", wrong, *ports)
    status, said = attempt("verify", a, b)
    assert status == 1 and "The results differ" in said, said


RARE_BRANCH = """top = ReduceMax<keepdims = 0>(x) limit = Constant<value_float = 50.0>() rare = Greater(top, limit)
    y = If(rare) <then_branch = t () => (float[N,3] a) { a = Neg(x) },
                  else_branch = e () => (float[N,3] b) { b = Abs(x) }>"""


def test_branch_that_only_the_original_has(tmp_path):
    a, b = onnx_file(tmp_path / "a.onnx", RARE_BRANCH), onnx_file(tmp_path / "b.onnx", "y = Abs(x)")
    status, said = attempt("verify", a, b)
    assert status == 1 and "The results differ" in said, said


def test_branch_in_a_function(tmp_path):
    for name, body in (("a.onnx", RARE_BRANCH), ("b.onnx", RARE_BRANCH.replace("Neg", "Relu"))):
        text = f"""<ir_version: 8, opset_import: ["": 18, "my": 1]> g (float[N,3] x) => (float[N,3] y) {{ y = my.F(x) }}
            <domain: "my", opset_import: ["": 18]> F (x) => (y) {{ {body} }}"""
        onnx.save(onnx.parser.parse_model(text), tmp_path / name)
    assert attempt("verify", tmp_path / "a.onnx", tmp_path / "a.onnx")[0] == 0
    status, said = attempt("verify", tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert status == 1 and "The results differ" in said, said


@pytest.mark.parametrize(("sizes", "is_told"), [("1,K", True), ("N,N", True), ("A,B", False)])
def test_sizes_that_only_the_original_takes_are_told(tmp_path, sizes, is_told):
    a = onnx_file(tmp_path / "a.onnx", "y = Neg(x)", "float[N,K] x", "float[N,K] y")
    b = onnx_file(tmp_path / "b.onnx", "y = Neg(x)", f"float[{sizes}] x", f"float[{sizes}] y")
    status, said = attempt("verify", a, b)
    assert status == 0 and ("The original takes x as" in said) == is_told, said


def test_array_for_an_input_with_a_default_is_told(tmp_path):
    path = onnx_file(tmp_path / "a.onnx", "y = Add(x, w)", "float[N,3] x, float w = {1}")
    # So many zeros compress more than anything else in an archive may.
    np.savez_compressed(tmp_path / "data.npz", x=np.zeros((400_000, 3), np.float32), w=np.float32(5))
    status, said = attempt("verify", path, path, "--data", tmp_path / "data.npz")
    assert status == 0 and "The array w" in said, said
