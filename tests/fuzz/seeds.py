"""Where each fuzzer starts: the fixtures, the built-in rules, and tiny inputs for what those lack."""

import io
import json
import re
import zipfile
from pathlib import Path

import onnx.parser

ROOT = Path(__file__).resolve().parents[2]
LARGEST = 64 << 10


def fixtures(suffix):
    return sorted((ROOT / "fixtures").rglob(f"*{suffix}"))


GRAPHS = [
    """g (bool c, float[N] x) => (float[N] y) {
      k = Constant<value_ints = [1, 2]>()
      y = If(c) <then_branch = a () => (float[N] p) { p = Neg(x) },
                 else_branch = b () => (float[N] q) <float w = {2}> { q = Mul(x, w) }>
    }""",
    """g (seq(float[2]) s, optional(int8) o, map(string, float[]) m) => (float y) <string[1] t = {"a"}> {
      e = Optional<type = float[2]>()
      y = local.F<alpha = 0.5>(s)
    }
    <domain: "local", opset_import: ["": 17]>
    F <alpha, beta: ints = [1]> (x) => (y) { y = Elu<alpha: float = @alpha>(x) }""",
    """g (float[2] x) => (float[2] y) <bool t = {1}, int64 two = {2}> {
      a = Dropout(x, "", t)
      a = Dropout(x, "", t)
      n = prim.Constant<value = 3>()
      b = aten.add(a, two, "")
      c = ATen<operator = "sum", overload_name = "dim_IntList">(b, n)
      y = Softmax(c)
    }""",
]


def models():
    yield from map(Path.read_bytes, fixtures(".onnx"))
    header = '<ir_version: 8, opset_import: ["": 17, "local": 1, "aten": 1, "prim": 1]>'
    yield from (onnx.parser.parse_model(header + text).SerializeToString() for text in GRAPHS)


def operators():
    """The small models with which ONNX tests its operators."""
    paths = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data").rglob("*.onnx"))
    yield from (path.read_bytes() for path in paths if path.stat().st_size < 1024)
    yield from (model for model in models() if len(model) < 8192)


def tensor(name):
    return {"as_tensor": {"name": name}}


def node(target, *arguments, **keywords):
    """It gives `y`."""
    inputs = [{"name": name, "arg": each} for name, each in [*(("", each) for each in arguments), *keywords.items()]]
    return {"target": target, "inputs": inputs, "outputs": [tensor("y")], "metadata": {}}


def graph(inputs, outputs, *nodes):
    size = {"as_expr": {"expr_str": "Add(Mul(Integer(2), Symbol('s0')), Integer(1))", "hint": {"as_int": 3}}}
    meta = {"dtype": 7, "sizes": [size], "device": {"type": "cpu"}}
    values = {"x": meta, "y": meta} if nodes else {}
    return {
        "inputs": [*map(tensor, inputs)],
        "outputs": [*map(tensor, outputs)],
        "nodes": nodes,
        "tensor_values": values,
    }


def subgraph(inputs, outputs, *nodes):
    return {"as_graph": {"graph": graph(inputs, outputs, *nodes)}}


def higher_order(name, *arguments, **keywords):
    return node(f"torch.ops.higher_order.{name}", *arguments, **keywords)


def program(last):
    """The least archive that holds one node from `x` to `y`."""
    leaf = {"type": None}
    tree = {"type": "builtins.dict", "context": '["a"]', "children_spec": [leaf]}
    module = {
        "graph": graph("x", "y", last),
        "signature": {"input_specs": [{"user_input": {}}], "output_specs": [{"user_output": {}}]},
        "module_call_graph": [{"signature": {"out_spec": json.dumps([1, tree])}}],
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        text = json.dumps({"schema_version": {"major": 8}, "graph_module": module})
        opened.writestr(zipfile.ZipInfo("serialized_exported_program.json"), text)
    return archive.getvalue()


def programs():
    yield from map(Path.read_bytes, fixtures(".pt2"))
    x, xs, none, same = tensor("x"), {"as_tensors": [{"name": "x"}]}, {"as_tensors": []}, subgraph("x", "x")
    off, nothing = {"as_bool": False}, {"as_none": True}
    numbers = [{"as_floats": [0.5, float("inf")]}, {"as_complex": {"real": 1, "imag": 2}}, {"as_int_lists": [[1]]}]
    enums = [{"as_scalar_type": 13}, {"as_layout": 7}, {"as_memory_format": 1}, {"as_device": {"type": "cpu"}}]
    nodes = [
        higher_order("cond", x, same, same, xs),
        higher_order("while_loop", same, same, xs, none),
        higher_order("map_impl", same, xs, none),
        higher_order("scan", subgraph("xy", "xy"), xs, xs, none),
        higher_order("wrap_with_autocast", {"as_string": "cpu"}, nothing, off, nothing, same, x),
        higher_order("wrap", subgraph("x", "y", higher_order("flex_attention", x, same)), x),
        higher_order("auto_functionalized_v2", {"as_operator": "torch.ops.my.op.default"}, _all_bases=xs, a=off),
        node("torch.sym_ite", x, {"as_sym_int": {"as_name": "x"}}, {"as_sym_float": {"as_float": 2}}),
        node("torch.ops.my.op.default", *numbers, *enums, {"as_optional_tensors": [x, nothing]}),
    ]
    yield from map(program, nodes)


def pickles_in(archive):
    with zipfile.ZipFile(archive) as opened:
        for name in opened.namelist():
            if name.endswith(("data.pkl", "constants.pkl")):
                yield opened.read(name)
            elif name.endswith(".pt") and opened.getinfo(name).file_size > 0:
                yield from pickles_in(opened.open(name))


def pickles():
    for path in fixtures(".pt") + fixtures(".pt2"):
        yield from pickles_in(path)


def rules():
    """Single rules: one mistake refuses a whole file, so a change to a long one seldom gets far."""
    for path in sorted((ROOT / "passes").rglob("*.rules")):
        yield from path.read_bytes().replace(b";\n", b";\0").split(b"\0")
    yield "# wide\r\nRelu(x) => x;".encode("utf-16")


def target_files():
    """Single statements, for the same reason."""
    for path in sorted([*(ROOT / "passes" / "targets").glob("*.target"), *(ROOT / "fixtures").rglob("*.target")]):
        for statement in re.findall(rb"^\w.*?;$", path.read_bytes(), re.MULTILINE | re.DOTALL)[1:]:
            yield b"version 1;\n" + statement


def graph_texts():
    """The graphs that the C++ tests spell out."""
    for path in sorted((ROOT / "tests").rglob("*_test.cpp")):
        yield from re.findall(rb'R"\(\s*(graph\(.*?)\)"', path.read_bytes(), re.DOTALL)


def input_specs():
    for path in fixtures("case.json"):
        for each in json.loads(path.read_text()).get("inputs", []):
            yield f"{each['name']}:{each['dtype']}[{','.join(map(str, each['shape']))}]".encode()
    yield from (b"x", b"input:0:1x3x224x224", b"t: int64 (?, None)", b"x:float32[2*n+1,(h+1)//2,w%8,n-1]")


def write(seeds, folder):
    """Gives the paths. The large ones are left out, since they would only slow the search."""
    kept = sorted({seed for seed in seeds if 0 < len(seed) <= LARGEST})
    paths = [folder / f"seed-{number}" for number in range(len(kept))]
    for path, seed in zip(paths, kept, strict=True):
        path.write_bytes(seed)
    return paths
