import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from oracle import check, floats, made

SEQUENCE = ("T", "B", 3)


class Stateful(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x, *state):
        return self.layer(x, state if len(state) > 1 else state[0])


class Packed(nn.Module):
    def __init__(self, layer, batch_first=False):
        super().__init__()
        self.layer, self.batch_first = layer, batch_first

    def forward(self, x, lengths):
        packed, state = self.layer(pack_padded_sequence(x, lengths, self.batch_first, enforce_sorted=False))
        total = x.size(1) if self.batch_first else None
        return packed.data, pad_packed_sequence(packed, self.batch_first, -1.0, total), state


def test_layers():
    model = check(
        [
            (nn.LSTM(3, 4, 2, bidirectional=True, batch_first=True, dropout=0.5), SEQUENCE),
            (nn.LSTM(3, 4, bias=False), ("T", 3)),
            (nn.GRU(3, 4, 2, bidirectional=True), SEQUENCE),
            (nn.RNN(3, 4, 2), SEQUENCE),
            (nn.RNN(3, 4, nonlinearity="relu", bidirectional=True), SEQUENCE),
            (Stateful(nn.LSTM(3, 4, 2)), SEQUENCE, (2, "B", 4), (2, "B", 4)),
        ]
    )
    assert [model.op_types[name] for name in ("LSTM", "GRU", "RNN", "Loop")] == [5, 2, 3, 0]


def test_layers_that_need_a_loop():
    check(
        [
            (nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), SEQUENCE),
            (nn.LSTM(3, 4, bias=False, proj_size=2), SEQUENCE),
            (nn.GRU(3, 4, dtype=torch.float64), floats(SEQUENCE, dtype=torch.float64)),
        ]
    )


def test_exported_programs():
    cells = [(nn.RNNCell(3, 4, nonlinearity=name), (2, 3), (2, 4)) for name in ("tanh", "relu")]
    check([(nn.LSTM(3, 4, 2, bidirectional=True), (5, 2, 3)), (nn.GRU(3, 4), (3, "B", 3)), *cells], route="pt2")


def test_decomposed_lstm_layer():
    def layer(x, w, r, b_w, b_r, h, c):
        return torch.mkldnn_rnn_layer(x, w, r, b_w, b_r, h, c, True, [], 2, 4, 1, True, False, False, False)[:3]

    check((layer, SEQUENCE, (16, 3), (16, 4), (16,), (16,), ("B", 4), ("B", 4)))


def test_cells(on_cpu):
    def fused_gru(from_input, from_state, h, b_w, b_r):
        return torch.gru_cell(from_input, h, torch.eye(12), torch.zeros(12, 4), b_w, from_state + b_r), torch.empty(0)

    fused = on_cpu("_thnn_fused_gru_cell", fused_gru)
    x, state = ("B", 3), ("B", 4)
    check(
        [
            (Stateful(nn.LSTMCell(3, 4)), x, state, state),
            (nn.GRUCell(3, 4), x, state),
            (nn.RNNCell(3, 4, bias=False), x, state),
            (nn.RNNCell(3, 4, nonlinearity="relu"), x, state),
            (lambda *inputs: fused(*inputs)[0], ("B", 12), ("B", 12), state, (12,), (12,)),
        ]
    )


@pytest.mark.parametrize("opset", [11, 20])
def test_packed_sequences(opset):
    lengths = made(("B",), lambda sizes: torch.randperm(sizes[0]) + 1)
    check(
        [
            (Packed(nn.LSTM(3, 4, 2, bidirectional=True)), SEQUENCE, lengths),
            (Packed(nn.LSTM(3, 4, bidirectional=True, proj_size=2)), SEQUENCE, lengths),
            (Packed(nn.GRU(3, 4), batch_first=True), ("B", "T", 3), lengths),
        ],
        sizes={"T": (6, 9, 3), "B": (4, 6, 3)},
        opset=opset,
    )
