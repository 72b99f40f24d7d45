"""What a model remembers between calls becomes state of the graph, or the export is refused."""

import collections
import random

import numpy as np
import pytest
import torch
from torch import nn

from exporting import Calling, advised, assert_gives, assert_matches, export, ports, refusal

X = torch.arange(1.0, 4)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return x / self.steps


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.steps = 0
        self.register_buffer("table", torch.arange(200.0))

    def forward(self, x, **options):
        y = x + self.table[self.steps : self.steps + 3]
        self.steps += 3
        return y


@pytest.mark.parametrize("kind", [Counting, Streaming])
def test_a_number_that_counts_is_state(kind):
    model = kind()
    exported = export(model, X)
    assert (type(model.steps), model.steps) == (int, 0)
    assert list(ports(exported.model.outputs)) == ["output", "steps.next"]
    for _ in range(3):
        assert_gives(exported, [X, torch.tensor(model.steps)], [model(X), torch.tensor(model.steps)])


class Remembering(nn.Module):
    def __init__(self, memory, step):
        super().__init__()
        self.memory, self.step = memory, step

    def forward(self, x):
        return self.step(self, x)


def first_input(model, x):
    if model.memory is None:
        model.memory = x.clone()
    return x - model.memory.mean()


def window(model, x):
    model.memory.append(x)
    return x if len(model.memory) < 8 else sum(model.memory)


def in_a_dict(model, x):
    model.memory["sum"] = model.memory["sum"] + x
    return model.memory["sum"]


@pytest.mark.parametrize(
    ("memory", "step"),
    [(None, first_input), ([], window), (collections.deque(maxlen=8), window), ({"sum": 0}, in_a_dict)],
)
def test_state_that_a_graph_cannot_hold_is_refused(memory, step):
    model = Remembering(memory, step)
    message = refusal(model, X)
    assert "keeps state between calls in memory" in message
    assert_matches(export(model, X, assume=advised(message)), model, X)


def test_a_tensor_that_is_replaced_is_state_or_is_refused():
    class Smoothing(nn.Module):
        def __init__(self):
            super().__init__()
            self.level = torch.zeros(3)

        def forward(self, x):
            self.level = (self.level + x) / 2
            return self.level + 1

    zeros = torch.zeros(3)
    assert_gives(export(Smoothing(), zeros), [X, X], [X + 1, X])
    assert "keeps state between calls in level" in refusal(Smoothing(), zeros, capture="trace")


def test_statistics_and_caches_are_no_state():
    def step(model, x):
        model.memory += 1
        model.last = x
        if not hasattr(model, "ramp"):
            model.ramp = torch.arange(3.0)
        return x + model.ramp

    assert_matches(export(model := Remembering(0, step), X), model, -X)


GENERATOR = np.random.default_rng(0)
NOISE = {
    "numpy": lambda x: x + torch.from_numpy(GENERATOR.normal(size=3)).float(),
    "beside_pytorch_s": lambda x: x + torch.randn_like(x) * GENERATOR.random(),
    "rare": lambda x: -x if random.random() < 0.1 else x,
}


@pytest.mark.parametrize("kind", NOISE)
def test_noise_from_outside_pytorch_is_refused(kind):
    random.seed(0)
    assert "draws random numbers outside PyTorch" in refusal(Calling(NOISE[kind]), X)


def test_a_draw_that_is_not_used_is_no_noise():
    before = random.getstate()
    assert export(Calling(lambda x: x if random.random() >= 0 else -x), X).verified
    assert random.getstate() == before


def test_state_that_only_another_branch_changes_is_refused():
    def step(model, x):
        if x.max() > 1e6:
            model.memory = True
        return -x if model.memory else x

    assert "x.max() > 1e6" in refusal(Remembering(False, step), X)


def test_noise_that_the_model_seeds_is_refused():
    def function(x):
        return x + torch.randn(3, generator=torch.Generator().manual_seed(1))

    assert "seeds its generator" in refusal(function, X)
