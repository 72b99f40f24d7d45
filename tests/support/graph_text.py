"""Models from ONNX's text form, and inputs for them."""

import numpy as np
import onnx


def parse_model(text, opset=17, ir_version=8, imports="", producer=""):
    """`text` is a graph with its name. `imports` are further entries of `opset_import`, each after a comma."""
    header = f'<ir_version: {ir_version}, opset_import: ["": {opset}{imports}], producer_name: "{producer}">'
    return onnx.parser.parse_model(header + text)


def parse(text, opset=20, **weights):
    """`text` is a graph without its name, and perhaps functions. A weight is an array, or the shape of a random one."""
    model = parse_model(f"test {text}", opset, ir_version=10, imports=', "my": 1, "aten": 1')
    numbers = np.random.default_rng(0)
    for name, given in weights.items():
        array = given if isinstance(given, np.ndarray) else numbers.uniform(0.5, 1.5, given).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def feeds(model, firsts=(6, 9)):
    """One for each of `firsts`: the first named size has that value, and each further one is 1 more."""
    numbers = np.random.default_rng(1)
    made = []
    for first in firsts:
        sizes, feed = {}, {}
        for port in model.graph.input:
            tensor = port.type.tensor_type
            shape = [
                sizes.setdefault(d.dim_param, first + len(sizes)) if d.dim_param else d.dim_value
                for d in tensor.shape.dim
            ]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            values = numbers.uniform(-4, 4, shape) if dtype.kind == "f" else numbers.integers(2, 5, shape)
            feed[port.name] = np.full(shape, first % 2, bool) if dtype.kind == "b" else np.asarray(values, dtype)
        made.append(feed)
    return made
