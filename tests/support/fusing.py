"""Fuses a small model, and compares it with the original in ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime as ort

import judge

# The flags and the opset of each form that `fuse` writes.
FORMS = {"onnxruntime": (["--target", "onnxruntime"], 14), "standard": ([], 23)}


def run(path, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return judge.run(ort.InferenceSession(path, options), feed)


def fuse(folder, model, feeds, *flags, tolerance=1e-5):
    """Returns how often each operator occurs in the result, and what the program said."""
    source, result = folder / "source.onnx", folder / "fused.onnx"
    onnx.save(model, source)
    done = judge.suture("simplify", source, "-o", result, "--explain", *flags)
    onnx.checker.check_model(result, full_check=True)
    for feed in feeds:
        for got, expected in zip(run(result, feed), run(source, feed), strict=True):
            np.testing.assert_allclose(got, expected, tolerance, tolerance, strict=True)
    return Counter(node.op_type for node in judge.nodes(onnx.load(result).graph)), done.stdout + done.stderr


def attentions(counts):
    return counts["Attention"] + counts["MultiHeadAttention"]
