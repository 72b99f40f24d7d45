"""Attention fuses in each spelling and gives the same numbers for every mask. A near miss stays, with its reason."""

import numpy as np
import pytest

from fusing import FORMS, attentions, fuse
from graph_text import normal, parse

CONSTANTS = {
    **{name: np.float32(number) for name, number in {"zero": 0, "one": 1, "two": 2, "low": -1e4, "mild": -3}.items()},
    "lowest": np.finfo(np.float32).min,
    "never": np.float32(-np.inf),
    "by_heads": [0, 0, 4, 8],
    "by_tokens": [0, 0, 32],
    "inner": [1, 2],
    "last": [-1],
}
HEADS = (
    "\n".join(f"{x}4 = Reshape({x}3, by_heads) {x} = Transpose<perm=[0,2,1,3]>({x}4)" for x in "qkv")
    + """
    kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt) seen = Unsqueeze(mask, inner)
    hidden = Not(seen) padding = Cast<to=1>(hidden)
"""
)
SOFTMAX = "w = Softmax<axis=-1>(t)"


def model_of(body, opset, outputs=""):
    """`body` computes the weights `w` from the products `s`."""
    text = f"""(float[B,S,32] q3, float[B,T,32] k3, float[B,T,32] v3, bool[B,T] mask) => (float[B,S,32] y {outputs}) {{
        {HEADS} {body} mixed = MatMul(w, v) y4 = Transpose<perm=[0,2,1,3]>(mixed) y = Reshape(y4, by_tokens) }}"""
    return parse(text, opset, per_head=normal(4, 1, 1), **{k: np.asarray(v) for k, v in CONSTANTS.items()})


def feeds():
    """Unpadded, padded on the right, padded on the left, and nothing but padding."""
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0], [0, 0, 1, 1, 1], [0, 0, 0, 0, 0]], bool)
    for batch, queries in (4, 3), (1, 1):
        keys = {"k3": normal(batch, 5, 32, seed=1), "v3": normal(batch, 5, 32, seed=2)}
        yield {"q3": normal(batch, queries, 32), "mask": mask[:batch], **keys}


SPELLINGS = {
    "no mask": f"t = Div(s, two) {SOFTMAX}",
    "added": f"a = Div(s, two) m = Mul(padding, lowest) t = Add(m, a) {SOFTMAX}",
    "subtracted, then scaled": f"a = Sub(s, padding) t = Mul(two, a) {SOFTMAX}",
    "filled": f"t = Where(seen, s, lowest) {SOFTMAX}",
    "filled with a moderate number": f"t = Where(hidden, low, s) {SOFTMAX}",
    "filled after a bias": f"a = Add(s, per_head) t = Where(hidden, lowest, a) {SOFTMAX}",
    "clamped": f"m = Where(seen, zero, never) a = Add(s, m) t = Max(a, lowest) {SOFTMAX}",
    "NaN cleared": "t = Where(seen, s, never) p = Softmax<axis=3>(t) n = IsNaN(p) w = Where(n, zero, p)",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_scores(tmp_path, spelling, form):
    flags, opset = FORMS[form]
    counts, _ = fuse(tmp_path, model_of(SPELLINGS[spelling], opset), feeds(), *flags)
    assert attentions(counts) == 1 and counts["Softmax"] == counts["MatMul"] == 0
    # Only a mask may still be transposed.
    assert counts["Transpose"] <= (form == "onnxruntime")


MISSES = {
    "not over the last axis": "w = Softmax<axis=2>(s)",
    "not low enough": f"t = Where(seen, s, mild) {SOFTMAX}",
    "replaced by -10000": f"a = Where(seen, s, low) m = Mul(padding, low) t = Add(a, m) {SOFTMAX}",
    "capped by a Tanh": f"t = Tanh(s) {SOFTMAX}",
    "other than one constant": f"t = Mul(s, per_head) {SOFTMAX}",
    "not positive": f"t = Mul(s, mild) {SOFTMAX}",
    "a Mul changes its weights": "p = Softmax<axis=-1>(s) w = Mul(p, per_head)",
    "only scaled, shifted and masked": f"t = Relu(s) {SOFTMAX}",
}


@pytest.mark.parametrize("reason", MISSES)
def test_a_near_miss_is_explained(tmp_path, reason):
    counts, said = fuse(tmp_path, model_of(MISSES[reason], 23), feeds())
    assert counts["Softmax"] == 1 and "attention did not fuse" in said and reason in said


def test_weights_that_are_returned_stay(tmp_path):
    counts, said = fuse(tmp_path, model_of("w = Softmax<axis=-1>(s)", 23, ", float[B,4,S,T] w"), feeds())
    assert counts["Softmax"] == 1 and "read elsewhere" in said


@pytest.mark.parametrize(("opset", "flags"), [(22, []), (23, ["--skip", "fuse"]), (23, ["--skip", "attention"])])
def test_nothing_fuses_without_an_operator_or_when_skipped(tmp_path, opset, flags):
    counts, said = fuse(tmp_path, model_of(SPELLINGS["added"], opset), feeds(), *flags)
    assert counts["Softmax"] == 1 and ("--target onnxruntime" in said) == (opset < 23)


@pytest.mark.parametrize("form", FORMS)
def test_keys_of_one_sample_serve_a_batch_of_queries(tmp_path, form):
    flags, opset = FORMS[form]
    text = """(float[B,S,8] q, float[C,8,T] kt, float[C,T,4] v) => (float[D,S,4] y) {
        s = MatMul(q, kt) w = Softmax<axis=-1>(s) y = MatMul(w, v) }"""
    sizes = [(3, 1), (1, 3), (2, 2)]
    given = [{"q": normal(b, 2, 8), "kt": normal(c, 8, 5, seed=1), "v": normal(c, 5, 4, seed=2)} for b, c in sizes]
    assert attentions(fuse(tmp_path, parse(text, opset), given, *flags)[0]) == 1


@pytest.mark.parametrize("form", FORMS)
def test_float16(tmp_path, form):
    flags, opset = FORMS[form]
    text = """(float16[B,2,S,8] q, float16[B,2,8,T] kt, float16[B,2,T,8] v, float16[B,1,1,T] bias)
        => (float16[B,2,S,8] y) { s = MatMul(q, kt) t = Add(s, bias) w = Softmax<axis=-1>(t) y = MatMul(w, v) }"""
    shapes = {"q": (3, 2, 4, 8), "kt": (3, 2, 8, 5), "v": (3, 2, 5, 8), "bias": (3, 1, 1, 5)}
    feed = {name: normal(*shape, dtype=np.float16) for name, shape in shapes.items()}
    assert attentions(fuse(tmp_path, parse(text, opset), [feed], *flags, tolerance=1e-2)[0]) == 1
