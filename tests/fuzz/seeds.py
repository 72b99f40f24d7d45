"""Where each fuzzer starts: the fixtures, the built-in rules, and tiny inputs for what those lack."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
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
    traced = onnx.parser.parse_model(header + "g (float[2] x) => (float[2] y) { y = aten.relu(x) }")
    traced.graph.node[0].doc_string = '/lib/torch/nn/relu.py(7): relu\n/src/model.py(12): forward\nFile "a.py", line 3'
    yield traced.SerializeToString()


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


def zipped(entries):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for name, content in entries.items():
            opened.writestr(zipfile.ZipInfo(name), content)
    return archive.getvalue()


def program(last, **more):
    """The least archive that holds one node from `x` to `y`."""
    leaf = {"type": None}
    tree = {"type": "builtins.dict", "context": '["a"]', "children_spec": [leaf]}
    module = {
        "graph": graph("x", "y", last),
        "signature": {"input_specs": [{"user_input": {"arg": tensor("x")}}], "output_specs": [{"user_output": {}}]},
        "module_call_graph": [{"signature": {"out_spec": json.dumps([1, tree])}}],
    }
    text = json.dumps({"schema_version": {"major": 8}, "graph_module": module, **more})
    return zipped({"serialized_exported_program.json": text})


GUARDS = [
    "(1 + (((-1) + L['x'].size()[0]) // 2)) != 1",
    "L['flat_args'][0].size()[0] % 2 == 0 and not L['x'].size()[0] > 64",
    "max(1, math.trunc(0.5 * L['x'].size()[0]), 2) <= 8 or L['x'].stride()[0] == 1",
]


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
    ranges = {"s0": {"min_val": 3, "max_val": 64}}
    for guard in GUARDS:
        yield program(node("torch.ops.aten.relu.default", self=x), range_constraints=ranges, guards_code=[guard])


def scripts():
    yield from map(Path.read_bytes, fixtures(".pt"))
    code = "def forward(self, x):\n  a, b = ops.my.halves(x)\n  return ops.torchvision.nms(a, b, 0.5)\n"
    empty, stack = b"\x80\x02).", "/lib/torch/nn/relu.py(7): relu\n/src/model.py(12): forward\n"
    yield zipped({"code/m.py": code, "code/m.py.debug_pkl": stack, "data.pkl": empty, "constants.pkl": empty})


def arrays():
    table = np.arange(6).reshape(2, 3)
    tables = [table.astype(dtype) for dtype in ("?", "u1", "i2", "i8", "f2", "f4", ">f8", "c8", ">c16")]
    for array in (*tables, table.T, table[:0], np.array(0.5)):
        for version in (1, 2):
            np.lib.format.write_array(saved := io.BytesIO(), array, (version, 0))
            yield saved.getvalue()


def array_archives():
    yield from (path.read_bytes() for path in fixtures(".npz") if path.stat().st_size < 1024)
    yield from (zipped({"/a/x.npy": array, "/a/y.npy": array}) for array in arrays())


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


def literals():
    yield from (b"1", b"-1.5e3", b"1,2", b"(+1, true)", b"[[1, 2], [3, nan]]", b"[[], []]", b"['a', \"b\"]")


def equations():
    """Each follows the ranks of its operands."""
    for case in (b"22:ij,jk->ik", b"33:...ij, ...jk", b"121:i,ij,j->", b"3:a...->...a", b"11:i,J", b"02:,ij->j"):
        yield from (case, b"aten" + case)
    yield b"aten3:iij->ji"


def write(seeds, folder):
    """Gives the paths. The large ones are left out, since they would only slow the search."""
    kept = sorted({seed for seed in seeds if 0 < len(seed) <= LARGEST})
    paths = [folder / f"seed-{number}" for number in range(len(kept))]
    for path, seed in zip(paths, kept, strict=True):
        path.write_bytes(seed)
    return paths
