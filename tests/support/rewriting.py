"""Runs `suture rewrite` in a folder, on graph text or on a file."""

import onnx

import graph_text
import judge
from commands import call


class Workshop:
    def __init__(self, folder):
        self.folder = folder

    def run(self, rules, *flags, source="in.onnx", result="out.onnx"):
        (self.folder / "my.rules").write_bytes(rules if isinstance(rules, bytes) else rules.encode())
        return call("rewrite", source, "-o", result, "--rules", "my.rules", *flags, cwd=self.folder)

    def save(self, text, opset=20, **weights):
        """`text` is as for `graph_text.parse`, or only the nodes from `x` to `y`."""
        whole = text if text.startswith("(") else f"(float[N,4] x) => (float[N,4] y) {{ {text} }}"
        onnx.save(graph_text.parse(whole, opset, **weights), self.folder / "in.onnx")

    def rewritten(self, rules, *flags):
        done = self.run(rules, *flags)
        assert done.returncode == 0, done.stderr
        onnx.checker.check_model(self.folder / "out.onnx", full_check=True)
        return onnx.load(self.folder / "out.onnx")

    def equivalent(self, rules, firsts=(6, 9)):
        """The rewritten model, after comparing it with the original in ONNX Runtime."""
        model = self.rewritten(rules)
        before, after = judge.session(self.folder / "in.onnx"), judge.session(self.folder / "out.onnx")
        for feed in graph_text.feeds(model, firsts):
            judge.compare(after, feed, judge.run(before, feed), 1e-4, 1e-5)
        return model


def operators(graph):
    return [node.op_type for node in graph.node if node.op_type != "Constant"]
