"""Files that are no model, weights that are not where they should be, and writing that fails."""

import gzip
import io
import os
import pickle
import resource
import signal
import struct
import zipfile

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import judge
from commands import call
from graph_text import normal
from repairing import parse

X, W = normal(2, 20), normal(20, 30, seed=1)
TEXT = "g (float[N,20] x) => (float[N,30] y) { y = MatMul(x, w) }"


def inline(weight=W):
    model = parse(TEXT)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return model


def external(location):
    model = parse(TEXT)
    weight = model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=W.shape)
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=str(location))
    return model


def put(path, data=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(W.tobytes() if data is None else data)
    return path


def archive(entries):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as zipped:
        for name, text in entries.items():
            zipped.writestr(name, text)
    return stream.getvalue()


NOT_MODELS = {
    "safetensors": struct.pack("<Q", 8) + b'{"w":{}}',
    "Python pickle": pickle.dumps({"w": 1}, protocol=2),
    "gzip": gzip.compress(b"model"),
    "text, not a model": b'{"error": "Invalid username or password."}',
    "text format": str(parse(TEXT)).encode(),
    "nn::Module archive": archive({"m/data.pkl": "", "m/constants.pkl": "", "m/code/__torch__.py": "class M(Module):"}),
    "zip archive that is no": archive({"model.onnx": ""}),
    "no ONNX, TorchScript or": bytes(4096),
    "holds no graph": b"\x08\x08",
    "several models": parse(TEXT).SerializeToString() * 2,
    "more or fewer bytes": inline().SerializeToString().replace(b"\x08\x14\x08\x1e", b"\x08\x14\x08\x1f"),
}


@pytest.mark.parametrize("what", NOT_MODELS)
def test_a_file_is_told_by_its_content(repair, what):
    assert what in repair.refusal(NOT_MODELS[what], status=3)


def test_a_file_cut_short_anywhere_before_its_imports(repair):
    whole = inline().SerializeToString()
    for length in [1, 5, 6, 7, 40, 1000, len(whole) - 7, len(whole) - 1]:
        assert "cut short" in repair.refusal(whole[:length], status=3)


def test_nesting_has_a_limit(repair):
    def field(number, payload):
        length, size = b"", len(payload)
        while size >= 128:
            length, size = length + bytes([size & 127 | 128]), size >> 7
        return bytes([number << 3 | 2]) + length + bytes([size]) + payload

    graph = b""
    for _ in range(3000):
        graph = field(1, field(5, field(6, graph)))
    assert "more than 32 deep" in repair.refusal(b"\x08\x08" + field(7, graph), status=3)


def test_element_counts_have_a_limit(repair):
    model = inline()
    model.graph.initializer[0].dims[:] = [2**40, 2**40]
    assert "impossible shape" in repair.refusal(model, status=3)


@pytest.mark.parametrize("recorded", ["C:\\Users\\me\\data\\w.bin", "/home/me/data/w.bin", "../../data/w.bin"])
def test_a_path_from_another_machine(repair, tmp_path, recorded):
    put(tmp_path / "data" / "w.bin")
    put(tmp_path / "w.bin", bytes(W.nbytes))
    repair.fixes(external(recorded), "data_path")
    repair.gives([X], X @ W)


@pytest.fixture
def elsewhere(tmp_path_factory):
    return put(tmp_path_factory.mktemp("elsewhere") / "w.bin")


def test_data_outside_the_folder_is_read_only_where_the_user_points(repair, tmp_path, elsewhere):
    (tmp_path / "link.bin").symlink_to(elsewhere)
    (tmp_path / "linked").symlink_to(elsewhere.parent)
    for location in [elsewhere, os.path.relpath(elsewhere, tmp_path), "link.bin", "linked/w.bin"]:
        assert "outside the model's folder" in repair.refusal(external(location), status=3)
    for given in [elsewhere, elsewhere.parent]:
        repair.fix(external(elsewhere), "--data", given)
        repair.gives([X], X @ W)


def test_a_hugging_face_cache(repair, tmp_path):
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    put(tmp_path / "blobs" / "a1", external("model.onnx_data").SerializeToString())
    put(tmp_path / "blobs" / "b2")
    (snapshot / "model.onnx").symlink_to("../../blobs/a1")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/b2")
    assert repair.faults(snapshot / "model.onnx") == {"data_link": True}
    assert call("fix", snapshot / "model.onnx", "-o", repair.out).returncode == 0
    repair.gives([X], X @ W)


def test_a_namesake_of_another_size_is_not_taken_for_renamed_data(repair, tmp_path):
    put(tmp_path / "in.onnx.data", W.tobytes() + b"more")
    assert "--data" in repair.refusal(external("old.onnx.data"), status=3)


@pytest.mark.parametrize(("data", "said"), [(bytes(100), "100 bytes of 2400"), (b"version https://git-lfs", "LFS")])
def test_short_data(repair, tmp_path, data, said):
    put(tmp_path / "w.bin", data)
    assert said in repair.refusal(external("w.bin"), status=3)
    assert repair.faults(repair.source) == {"data_short": False}


def test_a_model_is_fixed_onto_itself_with_its_data(repair, tmp_path):
    put(repair.out, external("out.onnx.data").SerializeToString())
    put(tmp_path / "out.onnx.data")
    assert call("fix", repair.out, "-o", repair.out).returncode == 0
    repair.gives([X], X @ W)
    assert sorted(os.listdir(tmp_path)) == ["out.onnx", "out.onnx.data"]


def test_the_data_of_the_input_is_no_output(tmp_path):
    onnx.save(external("w.bin"), tmp_path / "in.onnx")
    data = put(tmp_path / "w.bin")
    with pytest.raises(judge.Fault, match="holds the input's weights"):
        judge.suture("fix", tmp_path / "in.onnx", "-o", data)
    assert data.read_bytes() == W.tobytes()


def test_the_data_of_the_input_is_never_replaced_by_that_of_another_output(repair, tmp_path):
    data = put(tmp_path / "out.onnx.data", W.tobytes() + b"tail")
    repair.fix(external("out.onnx.data"))
    assert data.read_bytes().endswith(b"tail")
    repair.gives([X], X @ W)


@pytest.mark.parametrize("on_signal", [signal.SIG_IGN, signal.SIG_DFL], ids=["full disk", "killed"])
def test_a_run_that_cannot_finish_changes_nothing(repair, tmp_path, on_signal):
    def limit_files():
        signal.signal(signal.SIGXFSZ, on_signal)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (W.nbytes // 2, W.nbytes // 2))

    put(tmp_path / "w.bin")
    repair.fix(external("w.bin"))
    put(tmp_path / "w.bin", (2 * W).tobytes())
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = call("fix", repair.source, "-o", repair.out, preexec_fn=limit_files)
    assert done.returncode in ([3] if on_signal == signal.SIG_IGN else [3, -signal.SIGXFSZ])
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("name", ["no/such/folder.onnx", "."])
def test_an_output_that_cannot_be_written(repair, tmp_path, name):
    done = call("fix", repair.save(inline()), "-o", tmp_path / name)
    assert (done.returncode, "cannot write" in done.stderr) == (3, True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.int64, np.uint32, np.complex64])
def test_large_weights_in_typed_fields(repair, dtype):
    weight = (abs(W) * 10).astype(dtype)
    number = helper.np_dtype_to_tensor_dtype(weight.dtype)
    constant = helper.make_node("Constant", [], ["y"], value=helper.make_tensor("", number, W.shape, weight.ravel()))
    model = parse("g () => () {}")
    model.graph.node.append(constant)
    model.graph.output.append(helper.make_tensor_value_info("y", number, W.shape))
    written = repair.fix(model).graph.node[0].attribute[0].t
    np.testing.assert_array_equal(numpy_helper.to_array(written), weight, strict=True)
