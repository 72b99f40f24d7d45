"""The Python package's PyTorch in libtorch's part: it must give what suture-torch gives."""

import enum
import os
import sys
import zipfile
from typing import NamedTuple

import pytest
import torch
from torch import Tensor, nn

import judge
from saved_models import FIXTURES, Converted, SharedWeights, altered, attempt, program, replacing, scripted, traced
from timing import timed_with_helpers

OWN_TORCH = os.environ | {"SUTURE_PYTHON": sys.executable}
COND = FIXTURES / "core_cond_pt" / "model.pt"


class Side(enum.Enum):
    left = 1
    right = -1


class Bounds(NamedTuple):
    pair: tuple[Tensor, Tensor]
    gain: float


@torch.jit.script
class Shift:
    def __init__(self, by: Tensor):
        self.by = by

    def apply(self, x: Tensor):
        return x + self.by


class Scripted(nn.Module):
    """Holds what PyTorch does not hand to Python, and changes its containers in place."""

    def __init__(self):
        super().__init__()
        self.side = Side.right
        self.shifts = {"near": [Shift(torch.randn(3))], "far": [Shift(torch.randn(3)), Shift(torch.ones(1))]}
        self.layer = nn.Linear(3, 3)
        self.register_buffer("last", torch.zeros(3))

    def forward(self, named: dict[str, Tensor], bounds: Bounds, steps: int = 2, mode: str = "tanh"):
        rows = [named["x"] * self.side.value if self.side != Side.left else named["x"]]
        for shift in self.shifts["far"]:
            rows.append(shift.apply(rows[-1]))
        rows[0] = torch.where(rows[0] > 0, bounds.pair[0], bounds.pair[1])
        y = self.layer(torch.stack(rows[1:] + rows[:1])) + self.last
        for _ in range(steps):
            y = torch.nn.functional.gelu(y, approximate=mode) * bounds.gain
        self.last = y[0]
        return {"y": y.sum(0, dtype=torch.float64), "count": torch.full([len(rows)], 1)}


SPECS = ["named_x:float32[3]", "bounds_pair_0:float32[3]", "bounds_pair_1:float32[3]", "bounds_gain:float64[]"]
INPUTS = [word for spec in SPECS for word in ("--input", spec)]


@torch.library.custom_op("own_torch_tests::twice", mutates_args=())
def twice(x: Tensor) -> Tensor:
    return x * 2


class Traced(nn.Module):
    """Has a quantized layer, weights that share storage, and an operator of a library that is not there."""

    def __init__(self):
        super().__init__()
        self.shared = SharedWeights()
        self.quantized = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(3, 2)))

    def forward(self, items):
        return self.quantized(twice(self.shared(items[0] - items[1])))


def succeed(*words, **options):
    status, said = attempt(*words, **options)
    assert status == 0, said
    return said


def same_transcript(path, out, *flags):
    """Gives the file that both helpers made."""
    words = ["export", path, "--no-lower", "-o", out, *flags]
    expected = succeed(*words), out.read_bytes()
    assert (succeed(*words, env=OWN_TORCH), out.read_bytes()) == expected
    return out


def test_trace_is_read_alike(tmp_path):
    same_transcript(traced(tmp_path, Traced(), list(torch.randn(2, 1, 40))), tmp_path / "out.onnx")


class WithConstants(nn.Module):
    """A trace puts the plain tensors in constants.pkl, where their storages have the same keys as those of data.pkl."""

    def __init__(self):
        super().__init__()
        self.shared = SharedWeights()
        self.gain, self.shift = torch.randn(2, 3)
        self.other, self.twin = torch.randn(3), self.gain.clone()
        self.register_buffer("nothing", torch.zeros(0))

    def forward(self, x):
        return torch.cat([(self.shared(x)[0] * self.gain + self.shift) * self.twin - self.other, self.nothing])


def with_compressed_weight(path, out):
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(out, "w") as target:
        for name in source.namelist():
            is_compressed = name.endswith(("/data/1", "/constants/1"))
            target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED)


@pytest.mark.parametrize("how", ["as saved", "frozen", "for mobile", "flatbuffer", "partly compressed", "from a gpu"])
def test_storages_are_read_alike(tmp_path, how):
    module, x, path = WithConstants().eval(), torch.randn(1, 40), tmp_path / "changed.pt"
    saved = traced(tmp_path, module, x)
    if how == "as saved":
        path = saved
    elif how == "frozen":
        torch.jit.freeze(torch.jit.load(saved)).save(path)
    elif how == "partly compressed":
        with_compressed_weight(saved, path)
    elif how == "from a gpu":
        on_gpu = replacing(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0")
        altered(saved, path, {"/data.pkl": on_gpu, "/constants.pkl": on_gpu})
    else:
        torch.jit.load(saved)._save_for_lite_interpreter(str(path), _use_flatbuffer=how == "flatbuffer")
    same_transcript(path, tmp_path / "placeholders.onnx", "--input", "x:float32[1,40]")
    Converted(path, tmp_path, "x:float32[1,40]").gives(module(x), x)


class Sparse(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("matrix", torch.randn(3, 3).relu().to_sparse())

    def forward(self, x):
        return torch.mm(self.matrix, x)


def test_sparse_weight_is_read_alike(tmp_path):
    same_transcript(scripted(tmp_path, Sparse()), tmp_path / "out.onnx", "--input", "x:float32[3,2]")


class Table(nn.Module):
    """Once it is frozen, constants.pkl has each of these names both as a dict's key and as a storage's."""

    def __init__(self):
        super().__init__()
        self.table = {name: torch.randn(3) for name in ("1", "0", "2")}

    def forward(self, x):
        for name, row in self.table.items():
            x = x * row + len(name)
        return x


def test_string_that_is_also_a_storage_key_is_kept(tmp_path):
    torch.jit.freeze(torch.jit.script(Table().eval())).save(tmp_path / "model.pt")
    same_transcript(tmp_path / "model.pt", tmp_path / "out.onnx", "--input", "x:float32[3]")


class Restored(nn.Module):
    """Loading changes its weight in place, so the file does not hold the values that it runs with."""

    def __init__(self):
        super().__init__()
        self.weight = torch.randn(3)

    @torch.jit.export
    def __getstate__(self):
        return self.weight / 2, self.training

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, bool]):
        self.weight = state[0].mul_(2)
        self.training = state[1]

    def forward(self, x):
        return x * self.weight


def test_weight_that_loading_computes_is_read_alike(tmp_path):
    module, x = Restored(), torch.randn(3)
    path = scripted(tmp_path, module)
    same_transcript(path, tmp_path / "placeholders.onnx", "--input", "x:float32[3]")
    Converted(path, tmp_path, "x:float32[3]").gives(module(x), x)


CONVERT = "import suture; suture.convert('model.pt', inputs=['x:float32[1,1024]']).save('out.onnx')"


@pytest.mark.parametrize("how", ["command", "python", "frozen"])
def test_weights_are_not_held_in_memory(tmp_path, how):
    def peak_mib(layer_count):
        layers = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(layer_count))).eval()
        script = torch.jit.trace(layers, torch.ones(1, 1024), check_trace=False)
        (torch.jit.freeze(script) if how == "frozen" else script).save(tmp_path / "model.pt")
        export = [judge.program(), "export", "model.pt", "-o", "out.onnx", "--input", "x:float32[1,1024]"]
        return timed_with_helpers(
            [sys.executable, "-c", CONVERT] if how == "python" else export, tmp_path, OWN_TORCH
        ).mib

    baseline = peak_mib(1)
    assert baseline > 150, "the process that imports PyTorch was not counted"
    # The 50 further layers have 200 MiB of weights.
    assert peak_mib(51) - baseline < 100


def test_script_is_read_and_run_alike(tmp_path):
    path, lowered = scripted(tmp_path, Scripted()), tmp_path / "lowered.onnx"
    placeholders = same_transcript(path, tmp_path / "placeholders.onnx", *INPUTS)
    succeed("export", path, "-o", lowered, *INPUTS)
    for original in (path, placeholders):
        assert succeed("verify", original, lowered, env=OWN_TORCH) == succeed("verify", original, lowered)


def test_mismatch_is_placed_alike(tmp_path):
    (tmp_path / "wrong.rules").write_text("aten::relu(x) => Abs(x);")
    path = program(tmp_path, nn.Sequential(nn.Linear(3, 3), nn.ReLU(), nn.LayerNorm(3)), torch.randn(4, 3))
    words = ["export", path, "-o", tmp_path / "out.onnx", "--rules", tmp_path / "wrong.rules", "--verify"]
    status, said = attempt(*words, env=OWN_TORCH)
    assert status == 1 and "relu" in said
    assert (status, said) == attempt(*words)


def test_damage_is_told_alike(tmp_path):
    damaged = altered(COND, tmp_path / "damaged.pt", {"cases.py": replacing(b"torch.cat", b"torch.from_the_future")})
    words = ["export", damaged, "-o", tmp_path / "out.onnx"]
    status, said = attempt(*words, env=OWN_TORCH)
    assert status == 3 and (status, said) == attempt(*words)


@pytest.mark.parametrize("needs", ["reading", "verifying"])
def test_missing_pytorch_is_named(tmp_path, needs):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['torch'] = None\n")
    environment = OWN_TORCH | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    source = [COND] if needs == "reading" else [program(tmp_path, nn.ReLU(), torch.ones(2)), "--verify"]
    status, said = attempt("export", *source, "-o", tmp_path / "out.onnx", env=environment)
    assert status == 3 and "pip install 'torch>=2.5'" in said and len(said) < 400
    assert not (tmp_path / "out.onnx").exists()


def test_torchscript_is_rewritten_alike(tmp_path):
    (tmp_path / "my.rules").write_text("aten::gelu(x, ...) => aten::mul(x, aten::sigmoid(x));")
    path, out = tmp_path / "model.pt", tmp_path / "out.pt"
    torch.jit.script(Scripted()).save(str(path), _extra_files={"notes.txt": "kept"})
    words = ["rewrite", path, "-o", out, "--rules", tmp_path / "my.rules"]
    expected = succeed(*words), torch.jit.load(out).code
    extras = {"notes.txt": ""}
    assert (succeed(*words, env=OWN_TORCH), torch.jit.load(out, _extra_files=extras).code) == expected
    assert "sigmoid" in expected[1] and extras == {"notes.txt": b"kept"}
