import numpy as np
import onnx
import pytest

from edited import assert_close
from graph_text import normal, parse

X, Y = normal(3, 4), normal(3, 4, seed=1)
TWO_OUTPUTS = parse("(float[N,4] x) => (float[N,4] p, float[N,4] q) { p = Neg(x)  q = Exp(x) }")


def scaling(factor, opset=20, size="N"):
    text = f"(float[{size},4] x) => (float[{size},4] y) {{ [node] a = Mul(x, w)  y = Add(a, w) }}"
    return parse(text, opset, w=np.array(factor, np.float32))


def test_models_with_the_same_names_join_on_either_side(edit):
    result = edit(scaling(2), "--append", scaling(3), "--prepend", scaling(5), "--verify")
    assert result.ports("input") == ["x: float32[N,4]"] and result.ports("output") == ["y: float32[N,4]"]
    assert_close(result.run(X), [((X * 5 + 5) * 2 + 2) * 3 + 3])


def test_equal_names_connect(edit):
    second = parse("(float[B,4] q, float[B,4] p) => (float[B,4] y) { y = Sub(q, p) }")
    result = edit(TWO_OUTPUTS, "--append", second)
    assert result.ports("output") == ["y: float32[N,4]"]
    assert_close(result.run(X), [np.exp(X) + X])


def test_what_is_not_connected_stays_under_its_own_name(edit):
    second = parse("(float[B,4] a, float[N,4] x) => (float[?,4] p) { p = Concat<axis = 0>(a, x) }")
    assert "--connect" in edit.refusal(2, TWO_OUTPUTS, "--append", scaling(2))
    result = edit(TWO_OUTPUTS, "--append", second, "--connect", "q", "a")
    assert result.ports("input") == ["x: float32[N,4]", "x_2: float32[N_2,4]"]
    assert [port.split(":")[0] for port in result.ports("output")] == ["p_2", "p"]
    assert_close(result.run(X, Y[:2]), [np.concatenate([np.exp(X), Y[:2]]), -X])


def test_different_opsets_meet_at_the_higher(edit):
    old = parse("(float[N,2,2] x) => (float[N,2] y) { s = Softmax(x)  y = ReduceMax<axes = [1], keepdims = 0>(s) }", 11)
    new = parse("(float[N,2] x) => (float[N,2] y) { y = Gelu(x) }", 20)
    expected = edit.original(new).run(*edit.original(old).run(X.reshape(3, 2, 2)))
    for result in edit(old, "--append", new), edit(new, "--prepend", old):
        assert result.model.opset_import[0].version == 20
        assert_close(result.run(X.reshape(3, 2, 2)), expected)


def test_functions_of_one_name_keep_their_bodies(edit):
    def calling(operator):
        return parse(f"""(float[N,4] x) => (float[N,4] y) {{ y = my.F(x) }}
            <domain: "my", opset_import: ["": 20]> F (v) => (r) {{ r = {operator}(v) }}""")

    assert_close(edit(calling("Neg"), "--append", calling("Exp")).run(X), [np.exp(-X)])


def test_a_fixed_second_model_fixes_the_first(edit):
    result = edit(scaling(2, size=1), "--prepend", scaling(3))
    assert result.ports("input") == ["x: float32[1,4]"] and "N must be 1" in result.said


def test_external_weights_of_the_other_model_come_along(edit):
    weight = normal(4, 500)
    other = parse("(float[N,4] x) => (float[N,500] y) { y = MatMul(x, w) }", w=weight)
    onnx.save(other, edit.folder / "other.onnx", save_as_external_data=True, location="other.bin")
    result = edit(scaling(2), "--append", edit.folder / "other.onnx")
    (edit.folder / "other.bin").unlink()
    assert_close(result.run(X), [(X * 2 + 2) @ weight])


def test_types_must_fit(edit):
    other = parse("(int64[N,4] x) => (int64[N,4] y) { y = Neg(x) }")
    assert "is float32[N,4], but the input `x`" in edit.refusal(1, scaling(2), "--append", other)


def relu(sizes):
    return parse(f"(float[{sizes}] x) => (float[{sizes}] y) {{ y = Relu(x) }}")


@pytest.mark.parametrize("flag", ["--append", "--prepend"])
@pytest.mark.parametrize(
    ("given", "taken", "joined"),
    [
        ("3,3", "K,K", "3,3"),
        ("2,3", "K,K", None),
        ("N,3", "K,K", "3,3"),
        ("N,M", "K,K", "N,N"),
        ("N,N", "2,3", None),
        ("2,3", 'K,"2*K"', None),
    ],
)
def test_a_join_respects_sizes_that_must_be_equal(flag, given, taken, joined, edit):
    own, other = (relu(given), relu(taken)) if flag == "--append" else (relu(taken), relu(given))
    if joined is None:
        assert "that it is to feed" in edit.refusal(1, own, flag, other)
    else:
        assert edit(own, flag, other).ports("input") == [f"x: float32[{joined}]"]


def test_a_fixed_size_that_no_input_ensures_is_checked_at_run_time(edit):
    doubling = parse("(float[N,4] x) => (float[?,4] y) { y = Concat<axis = 0>(x, x) }")
    result = edit(doubling, "--append", relu("6,4"))
    assert_close(result.run(X), [np.maximum(np.concatenate([X, X]), 0)])
    with pytest.raises(Exception, match="Reshape"):
        result.run(X[:2])
