"""Reading .pt2 files."""

import io
import json
import os
import pickle
import random
import zipfile

import pytest
import torch
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop

import judge
from saved_models import FIXTURES, Calls, Converted, SharedWeights, altered, attempt, program, refusal, replacing

CURRENT = FIXTURES / "core_cond_pt2_t213" / "model.pt2"
OLD = FIXTURES / "core_cond_pt2_t25" / "model.pt2"
BATCH = ({0: torch.export.Dim.DYNAMIC},)


def saved(value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def assert_gives_recorded_results(path, folder):
    (x,), expected = judge.load_data(CURRENT.parent / "data1.npz")
    Converted(path, folder).gives(expected, x)


@pytest.mark.parametrize("pickled", [False, True])
def test_tied_and_strided_weights(tmp_path, pickled):
    module, x = SharedWeights(), torch.randn(2, 40)
    path = program(tmp_path, module, x)
    if pickled:  # As PyTorch 2.8 lays it out.
        path = altered(path, tmp_path / "old.pt2", {"model_weights_config.json": lambda _: None})
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("model/data/weights/model.pt", saved(module.state_dict(keep_vars=True)))
    converted = Converted(path, tmp_path, flags=["--no-lower"])
    assert len({"first.weight", "second.weight"} & set(converted.weights)) == 1
    Converted(path, tmp_path).gives(module(x), x)


def test_saved_from_a_gpu(tmp_path):
    on_gpu = replacing(b'{"type": "cpu", "index": null}', b'{"type": "cuda", "index": 0}')
    path = altered(CURRENT, tmp_path / "gpu.pt2", {"model.json": on_gpu, "weights_config.json": on_gpu})
    assert_gives_recorded_results(path, tmp_path)


def test_zipped_again_with_compression(tmp_path):
    assert_gives_recorded_results(altered(CURRENT, tmp_path / "small.pt2", {}, zipfile.ZIP_DEFLATED), tmp_path)


def test_nested_inputs_and_outputs(tmp_path):
    class Nested(torch.nn.Module):
        def forward(self, pair, named, count, absent, flag):
            total = pair[0] + pair[1] * named["gain"] * count
            return {"total": total, "parts": (total.neg() if flag else total, None, pair[0].relu())}

    a, b, gain = torch.randn(3, 3)
    dynamic = ((None, None), {"gain": None}, torch.export.Dim.DYNAMIC, None, None)
    path = program(tmp_path, Nested(), (a, b), {"gain": gain}, 4, None, True, dynamic_shapes=dynamic)
    converted = Converted(path, tmp_path)
    assert converted.inputs == ["pair_0", "pair_1", "named_gain", "count"]
    assert converted.outputs == ["total", "parts_0", "parts_2"]
    assert "flag" in converted.said
    total = a + b * gain * 7
    converted.gives([total, -total, a.relu()], a, b, gain, 7)


def test_derived_sizes_and_arithmetic_on_them(tmp_path):
    def function(x):
        n = x.shape[0]
        return x[: n // 2] * (n / 4) + torch.sym_max(n, 9) % 4 + torch.sym_int(n * 0.7), x.clamp(min=-torch.inf)

    sizes = ({0: 2 * torch.export.Dim("half", min=2) + 1},)
    converted = Converted(program(tmp_path, Calls(function), torch.randn(7), dynamic_shapes=sizes), tmp_path)
    assert converted.graph.input[0].type.tensor_type.shape.dim[0].dim_param.startswith("2*")
    x = torch.randn(13)
    converted.gives(function(x), x)


def without_gradients(x):
    with torch.no_grad():
        y = x.sin()
    with torch.autocast("cpu", enabled=False):
        return y @ x.t()


def counting(x):
    return while_loop(lambda i, y: i < x.shape[0], lambda i, y: (i + 1, y * 2 + x), (torch.tensor(0), x.clone()))


def mapping(x):
    return map_rows(lambda row, other: row * other.sum(0), x, x + 1)


def scanning(x):
    return scan(lambda carry, row: (carry * 0.5 + row, carry.sin()), torch.zeros(3), x)


@pytest.mark.parametrize("function", [without_gradients, counting, mapping, scanning])
def test_higher_order_operators(tmp_path, function):
    path = program(tmp_path, Calls(function), torch.randn(4, 3), dynamic_shapes=BATCH)
    x = torch.randn(6, 3)
    with torch.compiler.set_stance("force_eager"):
        Converted(path, tmp_path).gives(torch.export.load(path).module()(x), x)


def test_autocast_casts_as_pytorch_does(tmp_path):
    torch.manual_seed(0)
    layer, norm = torch.nn.Linear(3, 3).requires_grad_(False), torch.nn.LayerNorm(3).requires_grad_(False)

    def function(x):
        with torch.autocast("cpu", dtype=torch.float16):
            y = norm(layer(x))
            with torch.autocast("cpu", enabled=False):
                exact = x @ x.t()
            return y @ x.t(), torch.cat([y, x]), y + x, y.prod(1), exact

    converted = Converted(program(tmp_path, Calls(function), torch.randn(4, 3)), tmp_path, flags=["--verify"])
    x = torch.randn(4, 3)
    for got, expected in zip(converted(x), function(x), strict=True):
        assert judge.difference(got, expected.numpy(), 1e-2, 1e-2) is None


def test_shifts_of_sizes(tmp_path):
    def function(x):
        return x[: x.size(0) >> 1], x.new_ones(x.size(0) << 2), x.new_ones(1 << x.size(0)), x + (4096 >> x.size(0))

    x = torch.randn(9)
    Converted(program(tmp_path, Calls(function), torch.randn(6), dynamic_shapes=BATCH), tmp_path).gives(function(x), x)


@pytest.mark.parametrize("decompose", [False, True])
def test_written_buffer_becomes_state(tmp_path, decompose):
    class Running(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            before = self.total * 2
            self.total.add_(x)
            return before

    x, total = torch.randn(2, 3)
    converted = Converted(program(tmp_path, Running(), x, decompose=decompose), tmp_path)
    converted.gives([total * 2, total + x], x, total)


@torch.library.custom_op("saved_tests::double_", mutates_args={"x"})
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


@pytest.mark.parametrize("decompose", [False, True])
def test_custom_operator_that_writes_is_not_lost(tmp_path, decompose):
    def function(x):
        y = x + 1
        double_(y)
        return y

    said = refusal(program(tmp_path, Calls(function), torch.randn(3), decompose=decompose), tmp_path, status=1)
    assert "saved_tests::double_" in said


def test_nodes_know_their_module_and_line(tmp_path):
    path = program(tmp_path, SharedWeights(), torch.randn(2, 40))
    linear = next(n for n in Converted(path, tmp_path, flags=["--no-lower"]).graph.node if n.op_type == "linear")
    assert linear.name == "/first"
    line = SharedWeights.forward.__code__.co_firstlineno + 1
    assert {p.key: p.value for p in linear.metadata_props}["suture.source"] == f"saved_models.py:{line}"


def test_pickle_is_not_run(tmp_path):
    class Hostile:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    def poison(data):
        return saved(torch.load(io.BytesIO(data)) | {"body.weight": Hostile()})

    said = refusal(altered(OLD, tmp_path / "hostile.pt2", {"state_dict.pt": poison}), tmp_path)
    assert "body.weight" in said and "mkdir" in said
    assert not (tmp_path / "ran").exists()


def pickled_as(data):
    def change(nested):
        return altered(io.BytesIO(nested), io.BytesIO(), {"data.pkl": lambda _: data}).getvalue()

    return {"state_dict.pt": change}


@pytest.mark.parametrize(
    ("source", "changes", "cause"),
    [
        (CURRENT, {"model.json": replacing(b'"major": 8', b'"major": 9')}, "schema version 9"),
        (CURRENT, {"model.json": lambda data: data[:900]}, "JSON"),
        (CURRENT, {"model.json": lambda _: b"[" * 100_000}, "JSON"),
        (CURRENT, {"model.json": replacing(b'"nodes"', b'"nods"')}, "nodes"),
        (CURRENT, {"model.json": lambda _: None}, "no exported program"),
        (CURRENT, {"weight_0": lambda _: None}, "weight_0"),
        (CURRENT, {"weight_0": lambda data: data[:-4]}, "cut short"),
        (CURRENT, {"weight_0": lambda _: b""}, "fake or meta"),
        (CURRENT, {"byteorder": lambda _: b"big"}, "big-endian"),
        (OLD, pickled_as(pickle.dumps({"a": 1}, 2)[:-3]), "cut short"),
        (OLD, pickled_as(b"\x80\x02R."), "pickle"),
        (OLD, pickled_as(pickle.dumps({}, 4)), "lacks the weight"),
    ],
)
def test_damage_is_named(tmp_path, source, changes, cause):
    assert cause in refusal(altered(source, tmp_path / "damaged.pt2", changes), tmp_path)


def test_cut_short(tmp_path):
    (tmp_path / "cut.pt2").write_bytes(CURRENT.read_bytes()[:9000])
    assert "cut short" in refusal(tmp_path / "cut.pt2", tmp_path)


def test_compiled_package(tmp_path):
    path = altered(CURRENT, tmp_path / "compiled.pt2", {"model.json": lambda _: None})
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("model/data/aotinductor/model/kernel.so", b"")
    assert "AOTInductor" in refusal(path, tmp_path)


def test_archive_that_expands_without_bound(tmp_path):
    path = tmp_path / "bomb.pt2"
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("serialized_exported_program.json", "w") as entry,
    ):
        for _ in range(260):
            entry.write(bytes(1 << 20))
    assert "expands" in refusal(path, tmp_path)


@pytest.mark.parametrize("seed", range(30))
def test_altered_json_never_crashes(tmp_path, seed):
    chance = random.Random(seed)

    def places(tree):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield tree, key
            if isinstance(child, dict | list) and key != "tensor_values":
                yield from places(child)

    def change(data):
        tree = json.loads(data)
        parent, key = chance.choice(list(places(tree)))
        parent[key] = chance.choice([None, -1, 2**70, "", "x", [], {}, [[]], {"as_none": True}])
        return json.dumps(tree)

    path = altered(CURRENT, tmp_path / "altered.pt2", {"model.json": change})
    status, said = attempt("export", path, "--no-lower", "-o", tmp_path / "out.onnx")
    assert status == 0 or (status == 3 and "damaged" in said), said


def test_an_integer_constant_beyond_int64_keeps_its_sign(tmp_path):
    """PyTorch takes 2**63 as an unsigned number."""

    def function(x):
        return x * 2**63, x.long() * (2**63 + 3)

    x = torch.tensor([1.0, -2.5])
    Converted(program(tmp_path, Calls(function), x), tmp_path).gives(function(x), x)
