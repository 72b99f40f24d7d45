""".npy and .npz files, as NumPy and other programs write them."""

import io
import struct

import numpy as np
import onnx
import pytest

from commands import call
from graph_text import parse

TABLE = np.arange(6, dtype=np.float32).reshape(2, 3)
COLUMNS = TABLE.tobytes("F")


def saved(array, version=None):
    np.lib.format.write_array(file := io.BytesIO(), array, version)
    return file.getvalue()


def npy(header, elements):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + elements


def freeze(folder, content):
    onnx.save(parse("(float[2,3] x, float[2,3] w) => (float[2,3] y) { y = Add(x, w) }"), folder / "in.onnx")
    (folder / "w.npy").write_bytes(content)
    return call("edit", folder / "in.onnx", "-o", folder / "out.onnx", "--constant", "w", folder / "w.npy")


READABLE = {
    "version 3": saved(TABLE, (3, 0)),
    "by columns": saved(np.asfortranarray(TABLE)),
    "big-endian": saved(TABLE.astype(">f8")),
    "no spaces": npy("{'descr': '<f4','shape': (2,3),'fortran_order':True}\n", COLUMNS),
    "order last": npy("{'descr': '<f4', 'shape': (2, 3), 'fortran_order': True}\n", COLUMNS),
    "double quotes": npy('{"descr": "<f4", "fortran_order": True, "shape": (2, 3)}', COLUMNS),
    "Python 2": npy("{'descr': '<f4', 'fortran_order': True, 'shape': (2L, 3L), }\n", COLUMNS),
    "ordered bytes": npy("{'descr': '<u1', 'fortran_order': False, 'shape': (2, 3), }\n", bytes(range(6))),
}
UNREADABLE = {
    "text": (b"0,1,2\n3,4,5\n", "no .npy file"),
    "half a header": (saved(TABLE)[:40], "header cannot be read"),
    "no shape": (npy("{'descr': '<f4', 'fortran_order': False}\n", bytes(4)), "header cannot be read"),
    "half a size": (npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3.5)}\n", COLUMNS), "header cannot"),
    "half the elements": (saved(TABLE)[:-12], "needs 24 bytes but has 12"),
    "strings": (saved(np.array(["a"])), "no array of numbers"),
    "records": (saved(np.zeros(2, [("shape", "f4")])), "no array of numbers"),
}


@pytest.mark.parametrize("case", READABLE)
def test_an_array_is_read_as_numpy_reads_it(case, tmp_path):
    done = freeze(tmp_path, READABLE[case])
    assert done.returncode == 0, done.stderr
    (weight,) = onnx.load(tmp_path / "out.onnx").graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(weight), TABLE)


@pytest.mark.parametrize("case", UNREADABLE)
def test_a_refusal_names_the_file_and_the_cause(case, tmp_path):
    content, cause = UNREADABLE[case]
    done = freeze(tmp_path, content)
    assert done.returncode == 3 and "w.npy" in done.stderr and cause in done.stderr, done.stderr


@pytest.mark.parametrize("name", ["/stem/Relu_output_0", "model/input:0"])
def test_data_for_an_input_whose_name_has_a_slash(name, tmp_path):
    model = parse("(float[2,3] x) => (float[2,3] y) { y = Sin(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, path := tmp_path / "in.onnx")
    np.savez(tmp_path / "data.npz", **{name: TABLE})
    done = call("verify", path, path, "--data", tmp_path / "data.npz")
    assert done.returncode == 0, done.stderr
