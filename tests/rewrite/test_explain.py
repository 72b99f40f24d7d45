"""`--explain` and `--dry-run`."""

import pytest

SWISH = "swish: Mul(x, Sigmoid(x)) => my::Swish(x);"
GELU = "Mul(Mul(x, Add(Erf(Div(x, ~1.41421356)), 1)), 0.5) => Gelu(x);"
BRANCHES = "then_branch = a () => (float[N,4] p) { p = Mul(x, s) }, else_branch = b () => (float[N,4] q) { q = Neg(x) }"


def gelu(root="float {1.4142}", suffix=""):
    text = "r# = Constant<value = ROOT>() one# = Constant<value = float {1}>() h# = Constant<value = float {0.5}>() "
    text += "d# = Div(x, r#) e# = Erf(d#) a# = Add(one#, e#) m# = Mul(a#, x) y# = Mul(h#, m#) "
    return text.replace("ROOT", root).replace("#", suffix)


MISSES = {
    "no such operator": (SWISH, "y = Relu(x)", None, "the model has no Mul"),
    "another domain": ("your::Gate(x) => x;", "y = my.Gate(x)", None, "did you mean `my::Gate`?"),
    "operator": (
        SWISH,
        "t = Tanh(x) y = Mul(t, x)",
        "Mul that gives y",
        "input 0 (`A`) is the result of Tanh (t), where",
    ),
    "variable": (SWISH, "n = Neg(x) s = Sigmoid(n) y = Mul(x, s)", "gives s", "`x` is the result of Neg (n) here"),
    "attribute": ("Elu(x) => x;", "y = Elu<alpha = 0.2>(x)", "gives y", "`alpha` is 0.2, which is not its default"),
    "attribute's value": ("Elu(x, alpha=2) => x;", "y = Elu(x)", "gives y", "`alpha` is 1, where the pattern has `2`"),
    "further input": (
        "Clip(x) => x;",
        "m = ReduceMin<keepdims = 0>(x) y = Clip(x, m)",
        "gives y",
        "`min` is the result",
    ),
    "absent input": ("Clip(x, lo) => x;", "y = Clip(x)", "gives y", "takes None only if `?` follows it"),
    "literal": (GELU, gelu("float {1.5}"), "Div that gives d", "the constant 1.5, where the pattern has `~1.41421356`"),
    "literal's rank": (GELU, gelu("float[1] {1.4142}"), "gives d", "the constant [1.4142]"),
    "list": (
        "Transpose(x, perm=[1, 0]) => x;",
        "y = Transpose<perm = [0, 1]>(x)",
        "gives y",
        "`perm` is [0, 1], where",
    ),
    "guard": (
        "Relu(x) if is_float(x) && rank(x) == 3 => x;",
        "y = Relu(x)",
        "gives y",
        "the guard `rank(x) == 3` does not hold: rank(x) is 2",
    ),
    "open guard": ("Relu(x) if dim(x, 0) > 1 => x;", "y = Relu(x)", "gives y", "before the model runs: dim(x, 0) is N"),
    "outside reader": (SWISH, "s = Sigmoid(x) m = Mul(x, s) y = Add(m, s)", "gives s", "also read by the Add that"),
    "outer graph": (
        SWISH,
        f"(float[N,4] x, bool c) => (float[N,4] y) {{ s = Sigmoid(x) y = If<{BRANCHES}>(c) }}",
        "gives p in the then_branch",
        "lies in an outer graph",
    ),
    "second root": ("Relu(x), Neg(x) => my::Both(x);", "y = Relu(x)", "gives y", "no `Neg(x)` to go with it"),
    "cycle": ("Relu(x), Add(x, b) => my::Both(x, b);", "r = Relu(x) n = Neg(r) y = Add(x, n)", "gives r", "a cycle"),
    "own result": ("y @ Relu(x) => Abs(y);", "y = Relu(x)", "gives y", "reads the result that it replaces"),
    "declined": ("Relu(x) => x + cast(x, int64);", "y = Relu(x)", "gives y", "Add would mix"),
    "required": ('Relu(x) require rank(x) == 1 else "only rows" => x;', "y = Relu(x)", "gives y", "only rows"),
    "result left out": ("my::Two(x) => x;", "a, y = my.Two(x)", "gives a", "no value for result 1"),
    "earlier rule": ("Relu(x) => Abs(x);\nRelu(x) => x;", "y = Relu(x)", "gives y", "an earlier rule rewrote this"),
    "taken apart": ("t: Sigmoid(x) => Tanh(x);\n" + SWISH, "s = Sigmoid(x) y = Mul(x, s)", "gives y", "by the rule t"),
    "written in place": ("Relu(x) => x;", "r = Relu(x) y = aten.neg_(r)", None, "written in place"),
}


@pytest.mark.parametrize(("rules", "graph", "place", "reason"), MISSES.values(), ids=MISSES)
def test_the_reason_is_exact(shop, rules, graph, place, reason):
    shop.save(graph)
    done = shop.run(rules, "--explain", "--dry-run")
    fields = dict(line.split(None, 1) for line in done.stdout.splitlines() if line.startswith("  "))
    assert done.returncode == 0 and done.stdout.count("did not fire") == 1, done.stdout + done.stderr
    assert reason in fields["reason"]
    assert place in fields["nearest"] if place else "nearest" not in fields


def test_the_nearest_of_many_misses_is_shown(shop):
    shop.save("u = Mul(x, x) " + gelu("float {2}", "1") + "v = Mul(u, y1) y = Mul(v, v)")
    assert "nearest  the Div that gives d1\n" in shop.run(GELU, "--explain").stdout


def test_an_old_meaning_is_named(shop):
    shop.save("y = Softmax<axis = 0>(x)", opset=11)
    assert "before opset 13" in shop.run("Softmax(x, ...) => x;", "--explain").stdout


def test_explaining_changes_no_result(shop):
    shop.save(gelu(suffix="1") + "s = Sigmoid(y1) y = Mul(s, y1)")
    assert shop.rewritten(SWISH + GELU, "--explain") == shop.rewritten(SWISH + GELU)


def test_each_idle_rule_is_noted_once(shop):
    shop.save("y = Relu(x)")
    notes = shop.run("Relu(x) if rank(x) == 1 => x; Relu(x) | Elu(x) => Abs(x); Tanh(x) | Erf(x) => x;").stderr
    assert [line.split(" at ")[1].split()[0] for line in notes.splitlines()] == ["my.rules:1", "my.rules:1:59"]


def test_a_dry_run_lists_the_matches_and_writes_nothing(shop, tmp_path):
    shop.save('s = Sigmoid(x) m = Mul(x, s) t = Sigmoid(m) ["/act/Mul"] y = Mul(t, m)')
    lines = shop.run(SWISH, "--dry-run").stdout.splitlines()
    assert lines[:2] == ["swish matches at the Mul that gives m", "swish matches at node /act/Mul (Mul)"]
    assert not (tmp_path / "out.onnx").exists()
