"""What a call of a scripted module leaves for the next call is state of the ONNX model, or is refused."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import judge
from saved_models import Converted, program, scripted, traced
from streaming import Stream

ROWS = torch.arange(24.0).view(4, 2, 3) / 7 - 1


class DefaultState(nn.Module):
    def forward(self, x: Tensor, state: Tensor = torch.zeros(0)):  # noqa: B008
        return x + state if len(state) else x


def test_a_tensor_parameter_with_a_default_can_be_an_input(tmp_path):
    path, x = scripted(tmp_path, DefaultState()), ROWS[0]
    Converted(path, tmp_path, "x:float32[2,3]", "state:float32[2,3]", flags=["--verify"]).gives(3 * x, x, 2 * x)
    Converted(path, tmp_path, "x:float32[2,3]", flags=["--verify"]).gives(x, x)


class LazyState(nn.Module):
    def __init__(self):
        super().__init__()
        self.memory = torch.zeros(0)

    def forward(self, x: Tensor):
        if not len(self.memory):
            self.memory = torch.zeros_like(x)
        self.memory = 0.5 * self.memory + x
        return self.memory * 2


def test_state_that_starts_empty_is_still_state(tmp_path):
    stream = Stream(scripted(tmp_path, LazyState()), tmp_path, "x:float32[2,3]")
    assert stream.inputs == ["x", "memory"] and "an empty tensor of shape [0,0]" in stream.said
    stream.follows(LazyState(), ROWS)
    stream.follows(LazyState(), ROWS, memory=np.zeros((2, 3), np.float32))


class Detector(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.context_size = width // 4
        self.encoder, self.cell = nn.Linear(width + self.context_size, 5), nn.LSTMCell(5, 4)

    def forward(self, x: Tensor, state: Tensor = torch.zeros(0)):  # noqa: B008
        x = self.encoder(x)
        h, c = self.cell(x, (state[0], state[1])) if len(state) else self.cell(x)
        return h.mean(1, keepdim=True), torch.stack([h, c])


class VoiceActivity(nn.Module):
    """Keeps a context and a recurrent state, and forgets both when the batch size or the sample rate changes."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.wide, self.narrow = Detector(8), Detector(4)
        self.sample_rates = [8000, 16000]
        self.reset_states()

    @torch.jit.export
    def reset_states(self):
        self._state, self._context = torch.zeros(0), torch.zeros(0)
        self._last_sr, self._last_batch_size = 0, 0

    def forward(self, x: Tensor, sr: int):
        if sr not in self.sample_rates:
            raise ValueError("unsupported sample rate")
        batch_size = x.shape[0]
        context_size = self.wide.context_size if sr == 16000 else self.narrow.context_size
        if self._last_sr and self._last_sr != sr:
            self.reset_states()
        if self._last_batch_size and self._last_batch_size != batch_size:
            self.reset_states()
        if not len(self._context):
            self._context = torch.zeros(batch_size, context_size)
        x = torch.cat([self._context.to(x.device), x], dim=1)
        if sr == 16000:
            out, self._state = self.wide(x, self._state)
        else:
            out, self._state = self.narrow(x, self._state)
        self._context = x[..., -context_size:]
        self._last_sr, self._last_batch_size = sr, batch_size
        return out


def test_a_stream_is_reset_when_its_batch_size_or_sample_rate_changes(tmp_path):
    path = scripted(tmp_path, VoiceActivity().eval())
    stream = Stream(path, tmp_path, "x:float32[batch,samples]", "sr:int64[]")
    assert stream.inputs == ["x", "sr", "_context", "_last_batch_size", "_last_sr", "_state"]
    settings = [(2, 16000)] * 3 + [(3, 16000)] * 2 + [(3, 8000)] * 2 + [(1, 16000)] * 2
    stream.follows(VoiceActivity(), [(torch.randn(batch, sr // 2000), sr) for batch, sr in settings])


class GrowingCache(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = torch.empty(0)

    def forward(self, x: Tensor):
        rank = self.keys.dim()
        self.keys = torch.cat([self.keys, x], dim=1)
        y = self.keys.sum(1) + rank
        if self.keys.size(1) > 6:
            self.keys = torch.empty(0)
        return y


class PythonValues(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps, self.gain, self.flipped, self.recent = 0, 1.5, False, [1, 2]

    def forward(self, x: Tensor):
        self.steps += 1
        self.gain *= 0.5
        self.flipped = not self.flipped
        self.recent.append(self.recent.pop(0) + self.steps)
        return (-x if self.flipped else x) / self.steps + self.gain * self.recent[0]


class Optionals(nn.Module):
    previous: Tensor | None
    hidden: tuple[Tensor, Tensor] | None
    count: int | None

    def __init__(self):
        super().__init__()
        self.previous, self.hidden, self.count = None, None, None

    def forward(self, x: Tensor):
        previous, hidden, count = self.previous, self.hidden, self.count
        y = x if previous is None else x - previous
        self.previous = x if previous is None else None
        h, c = (x, -x) if hidden is None else hidden
        self.hidden = (c + y, h * 0.5)
        self.count = 1 if count is None else count + 2
        return y + h + (0 if count is None else count)


class Containers(nn.Module):
    log: list[Tensor]
    scratch: list[Tensor]

    def __init__(self):
        super().__init__()
        self.taps = [torch.zeros(2, 3), torch.zeros(2, 3)]
        self.named = {"total": torch.zeros(3)}
        self.log, self.scratch = [], []
        self.first = self.second = torch.zeros(3)

    def forward(self, x: Tensor):
        self.taps = [x, self.taps[0]]
        self.named["total"] = self.named["total"] + self.taps[1][0]
        self.first, self.second = self.second + x[0], self.first * 2
        if x.sum() > 0:
            self.log.append(x)
        self.scratch.clear()
        self.scratch.append(x)
        return self.named["total"] + self.second + torch.stack(self.scratch)


class Statistics(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("mean", "variance", "instance_mean", "instance_variance"):
            self.register_buffer(name, torch.zeros(3))

    def forward(self, x: Tensor):
        y = F.batch_norm(x, self.mean, self.variance, training=True, momentum=0.25)
        F.instance_norm(torch.stack([x.t(), x.t().exp()]), self.instance_mean, self.instance_variance)
        return y + self.mean + self.variance + self.instance_mean * self.instance_variance


@pytest.mark.parametrize("kind", [GrowingCache, PythonValues, Optionals, Containers, Statistics])
def test_every_kind_of_attribute_is_state(tmp_path, kind):
    stream = Stream(scripted(tmp_path, kind()), tmp_path, "x:float32[2,3]", flags=["--verify"])
    first = {"gain": np.array(1.5), "recent.0": np.array(1), "recent.1": np.array(2)} if kind is PythonValues else {}
    stream.follows(kind(), [*ROWS, *ROWS], **first)


class PlainAttribute(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = torch.zeros(2, 3)

    def forward(self, x):
        return self.total.add_(x) * 2 + torch.tensor([1.0, 2, 3]).add_(x[0])


def test_an_attribute_that_a_trace_made_a_constant_is_state(tmp_path):
    stream = Stream(traced(tmp_path, PlainAttribute(), torch.zeros(2, 3)), tmp_path)
    assert stream.inputs == ["x", "constant_0"]
    stream.follows(PlainAttribute(), ROWS)


class History(nn.Module):
    seen: list[Tensor]

    def __init__(self):
        super().__init__()
        self.seen = []

    def forward(self, x: Tensor):
        self.seen.append(x)
        return torch.stack(self.seen).mean(0)


class ChangesRank(nn.Module):
    def __init__(self):
        super().__init__()
        self.average = torch.zeros(())

    def forward(self, x: Tensor):
        self.average = 0.9 * self.average + x
        return self.average


class ChangesText(nn.Module):
    def __init__(self):
        super().__init__()
        self.phase = "start"

    def forward(self, x: Tensor):
        y = x if self.phase == "start" else -x
        self.phase = "running"
        return y


class KeepsFirstInput(nn.Module):
    kept: dict[str, Tensor] | None

    def __init__(self):
        super().__init__()
        self.kept = None

    def forward(self, x: Tensor):
        kept = self.kept
        if kept is None:
            kept = {"first": x}
            self.kept = kept
        return x + kept["first"]


class SharesStorage(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.snapshot = torch.zeros(2, 3), torch.zeros(2, 3)

    def forward(self, x: Tensor):
        self.total.add_(x)
        y = self.snapshot * 2
        self.snapshot = self.total
        return y


class OverlappingBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("whole", torch.zeros(2, 3))
        self.register_buffer("column", self.whole[:, 1])

    def forward(self, x: Tensor):
        self.whole.add_(x)
        return self.column * 2


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (History, r"test_state\.py:\d+ the attribute seen .* its length"),
        (ChangesRank, r"attribute average .* from float32\[\] to float32\[2,3\]"),
        (ChangesText, "attribute phase .* neither a number nor a tensor"),
        (KeepsFirstInput, "attribute kept .* neither a number nor a tensor"),
        (SharesStorage, "attribute snapshot .* share storage"),
        (OverlappingBuffers, "overlapping buffers"),
    ],
)
def test_state_that_onnx_cannot_pass_on_is_refused(tmp_path, kind, reason):
    with pytest.raises(judge.Fault, match=reason):
        Converted(scripted(tmp_path, kind()), tmp_path, "x:float32[2,3]")


class Window(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("tail", torch.arange(16.0)[4:])

    def forward(self, x):
        return x + self.tail.as_strided((2, 2), (2, 1), 5)


@pytest.mark.parametrize("save", [traced, program])
def test_as_strided_counts_its_offset_from_the_start_of_the_storage(tmp_path, save):
    x = torch.zeros(2, 2)
    Converted(save(tmp_path, Window(), x), tmp_path).gives(Window()(x), x)


class AlwaysDropping(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, training=True)


def test_dropout_that_stays_on_in_evaluation_mode_stays_on(tmp_path):
    [got] = Converted(scripted(tmp_path, AlwaysDropping()), tmp_path, "x:float32[1000]")(torch.ones(1000))
    assert 350 < np.count_nonzero(got) < 650


@pytest.mark.parametrize("save", [traced, program])
def test_the_user_says_what_a_recording_in_training_mode_means(tmp_path, save):
    module, x = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout()), torch.arange(1000.0).view(-1, 4)
    path = save(tmp_path, module, x)
    with pytest.raises(judge.Fault, match=r"recorded in training mode\. Call eval"):
        Converted(path, tmp_path)
    [got] = Converted(path, tmp_path, flags=["--assume", "training"])(x)
    assert 350 < np.count_nonzero(got) < 650
    Converted(path, tmp_path, flags=["--assume", "inference"]).gives(module.eval()(x), x)
