"""The `simplify` command. simplify_test.cpp has the tests of what the pass does to each kind of graph."""

import onnx
import pytest

from graph_text import parse
from judge import nodes, suture
from random_graphs import RandomGraph
from soundness import check_results, check_shapes, through

GELU = """(float[n,4] x) => (float[n,4] y) <float root2 = {1.4142135}, float one = {1}, float half = {0.5}>
          { d = Div(x, root2) e = Erf(d) a = Add(e, one) p = Mul(x, a) y = Mul(p, half) }"""


def test_skip_leaves_a_rule_out():
    assert "Erf" in [node.op_type for node in nodes(through("simplify", parse(GELU), "--skip", "gelu").graph)]


def test_prints_nodes_and_size(tmp_path):
    onnx.save(parse(GELU), tmp_path / "in.onnx")
    done = suture("simplify", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert "nodes: 5 -> 1" in done.stdout + done.stderr


@pytest.mark.parametrize("seed", range(40))
def test_a_random_graph_keeps_its_results_and_has_true_shapes(seed):
    graph = RandomGraph(seed)
    model = graph.model()
    assert check_shapes(model, graph.feeds) > 0
    check_results(model, through("simplify", model), graph.feeds, rtol=0, atol=0)
