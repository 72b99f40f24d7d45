"""`infer` and `simplify` beside their peers on twelve real files: simplifiers.py [--only REGEX] [--no-peers]

Prints the tables of docs/guide/optimizing.md. A value is resolved if each of its sizes is a number or an expression
over the sizes of the inputs. Nodes are counted in subgraphs too, and without Constant nodes. A peer that
fails, or whose result gives other numbers, has a dash.
"""

import argparse
import contextlib
import io
import re
import sys
from collections.abc import Callable
from typing import Any

import onnx

from judge import nodes
from real_models import Feed, real_models
from soundness import check_results, check_shapes, is_over, shapes, through


def symbolic_shape_infer(model: onnx.ModelProto) -> Any:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    # As its own entry point does, but keeping what it found if it cannot finish.
    inference = SymbolicShapeInference(2**31 - 1, True, False, 0)
    inference._preprocess(model)
    while inference.run_:
        inference._infer_impl()
    inference._update_output_from_vi()
    return inference.out_mp_


def onnxslim(model: onnx.ModelProto) -> Any:
    from onnxslim import slim

    return slim(model)


def onnxsim(model: onnx.ModelProto) -> Any:
    from onnxsim import simplify

    return simplify(model)[0]


def onnxscript(model: onnx.ModelProto) -> Any:
    from onnxscript import optimizer

    return optimizer.optimize(model)


def onnx_inference(model: onnx.ModelProto) -> Any:
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def computed_values(model: onnx.ModelProto) -> list[str]:
    return [name for node in model.graph.node if node.op_type != "Constant" for name in node.output if name]


def resolved(model: onnx.ModelProto) -> int:
    known = shapes(model)
    symbols = {size for port in model.graph.input for size in known.get(port.name, []) if isinstance(size, str)}
    # sympy writes some operations as functions.
    symbols |= {"Min", "Max", "Mod", "floor", "ceiling"}
    return sum(name in known and all(is_over(size, symbols) for size in known[name]) for name in computed_values(model))


def node_count(model: onnx.ModelProto) -> int:
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    return sum(node.op_type != "Constant" for body in bodies for node in nodes(body))


def by_peer(tool: Callable[[onnx.ModelProto], Any], model: onnx.ModelProto, score: Callable[[Any], int]) -> int | None:
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return score(tool(onnx.load_from_string(model.SerializeToString())))
    except ImportError:
        raise
    except Exception:
        return None


def inference_row(model: onnx.ModelProto, feeds: list[Feed], peers: bool) -> list[int | None]:
    bare = onnx.load_from_string(model.SerializeToString())
    del bare.graph.value_info[:]
    for size in (size for port in bare.graph.output for size in port.type.tensor_type.shape.dim):
        size.Clear()
    check_shapes(bare, feeds)
    tools = (onnx_inference, symbolic_shape_infer) if peers else ()
    return [len(computed_values(bare)), resolved(through("infer", bare)), *(by_peer(t, bare, resolved) for t in tools)]


def simplification_row(model: onnx.ModelProto, feeds: list[Feed], peers: bool) -> list[int | None]:
    def score(simplified: onnx.ModelProto) -> int:
        check_results(model, simplified, feeds, 1e-3, 1e-4)
        return node_count(simplified)

    tools = (onnxslim, onnxsim, onnxscript) if peers else ()
    return [node_count(model), score(through("simplify", model)), *(by_peer(tool, model, score) for tool in tools)]


def print_table(headings: list[str], rows: dict[str, list[int | None]]) -> None:
    print("\n| Model |", " | ".join(headings), "|\n|---|" + "--:|" * len(headings))
    for name, row in rows.items():
        print(f"| {name} |", " | ".join("-" if cell is None else str(cell) for cell in row), "|")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    inferred, simplified = {}, {}
    for name, path, feeds in real_models(lambda name: re.search(arguments.only, name)):
        model = onnx.load(path)
        inferred[name] = inference_row(model, feeds, not arguments.no_peers)
        simplified[name] = simplification_row(model, feeds, not arguments.no_peers)
    print_table(["Values", "suture", "ONNX", "symbolic_shape_infer"], inferred)
    print_table(["Nodes", "suture", "onnxslim", "onnxsim", "onnxscript"], simplified)
    leads = sum(all((ours or 0) >= (peer or 0) for peer in peers) for _, ours, *peers in inferred.values())
    wins = sum(all(peer is None or (ours or 0) <= peer for peer in peers) for _, ours, *peers in simplified.values())
    print(f"\nNo peer resolves more on {leads} of {len(inferred)}, and none leaves fewer nodes on {wins}.")
    return leads < len(inferred) or wins < len(simplified) - 2


if __name__ == "__main__":
    sys.exit(main())
