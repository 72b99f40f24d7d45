"""What goes from a tensor into Python stays in the graph, or the export is refused with the line."""

import functools
import math

import pytest
import torch
from torch.export import Dim

from exporting import Calling, advised, assert_matches, export, line_of, ports, refusal

RAMP = torch.linspace(-3, 3, 6)
ROWS = {"x": {0: "rows"}}

# A parameter with a default but no annotation, or `**options`, keeps TorchScript from compiling a function.


def padding_mask(x, width=None):
    if width is None:
        width = int(x.max())
    return (torch.arange(width)[None] < x[:, None]).float()


def scaled_for_large_batches(x, **options):
    return x / max(len(x) // 16, 1)


def cropped(x, **options):
    kept = int(x.shape[0] * 0.7)
    return x[:kept] / math.sqrt(len(x)) + math.ceil(kept / 3)


def centred(x, **options):
    low, high = x.min().item(), float(x.max())
    if high - low > 10:
        high = low + 10
    return (x - low) / (high - low) * torch.tensor([len(x)])


LENGTHS = [torch.linspace(-3, 30, count) for count in (3, 10, 30, 40, 90)]
KEPT = [
    (padding_mask, torch.tensor([2, 5, 3]), [torch.tensor([7, 1, 4, 2])]),
    (scaled_for_large_batches, RAMP, LENGTHS),
    (cropped, RAMP, LENGTHS),
    (centred, RAMP, [RAMP / 2, *LENGTHS]),
]


@pytest.mark.parametrize(("function", "example", "others"), KEPT, ids=[each[0].__name__ for each in KEPT])
def test_a_number_that_is_read_from_an_input_stays_in_the_graph(function, example, others):
    exported = export(Calling(function), example, dynamic_axes=ROWS)
    for x in others:
        assert_matches(exported, function, x)
    assert not {"int", "float", "len"} & globals().keys()
    assert globals()["math"].__name__ == "math"


def smoothed_as_often_as_asked(x, rounds, **options):
    for _ in range(rounds.item()):
        x = 0.5 * (x + x.roll(1))
    return x


def halved_until_small(x, limit, **options):
    count = 0
    while x.abs().max() > limit:
        x /= 2
        count += 1
    return x + count


def square_root(x, limit, **options):
    guess = torch.ones_like(x)
    for _ in range(50):
        step = (x.abs() / guess - guess) / 2
        guess = guess + step
        if step.abs().max() < limit:
            break
    return guess


def running_sum(x, start, **options):
    sums = torch.zeros_like(x)
    for row in range(x.shape[0]):
        start = start * 0.5 + x[row]
        sums[row] = start
    return sums


@pytest.mark.parametrize(
    ("function", "example", "others"),
    [
        (smoothed_as_often_as_asked, 2, [0, 4]),
        (halved_until_small, 1.0, [0.1, 99.0]),
        (square_root, 0.1, [0.001, 9.0]),
        (running_sum, 1.0, [2.0]),
    ],
)
def test_a_loop_that_a_tensor_ends_stays_a_loop(function, example, others):
    code = function.__code__
    exported = export(Calling(function), (RAMP, torch.tensor(example)), dynamic_axes=ROWS)
    assert function.__code__ is code
    for other in others:
        assert_matches(exported, function, torch.linspace(-30, 20, 9), torch.tensor(other))


def repeated(x, count, **options):
    return torch.stack([x] * count.item())


def scaled_by_kind(x, kinds, **options):
    gains = {1: 0.5, 2: -2.0}
    return torch.stack([x * gains.get(kind, 1.0) for kind in kinds.tolist()])


def normalized(x, eps, **options):
    return torch.nn.functional.layer_norm(x, (6,), eps=eps)


def sometimes_negated(x, scale, **options):
    return -x if torch.rand(()) < 0.001 else x * scale


@pytest.mark.parametrize(
    ("function", "other", "text"),
    [
        (repeated, torch.tensor(2), "item"),
        (scaled_by_kind, torch.tensor([0, 0]), "tolist"),
        (normalized, torch.tensor(1e-9), "layer_norm"),
        (sometimes_negated, torch.tensor(2.0), "rand"),
    ],
)
def test_a_value_that_cannot_stay_in_the_graph_is_refused(tmp_path, function, other, text):
    assert line_of(function, text) in refusal(Calling(function), (RAMP, other), tmp_path / "m.onnx", capture="trace")
    assert not list(tmp_path.iterdir())


def test_a_line_can_be_assumed_to_be_fixed():
    def function(x):
        return x * [1, 2, 3, 4][int(x.max())]

    assumed = advised(refusal(function, RAMP, capture="trace"))
    assert assumed == [line_of(function, "return").split(": ")[0]]
    exported = export(function, RAMP, capture="trace", assume=assumed)
    assert exported.verified
    assert_matches(exported, function, RAMP * 1.1)


def in_blocks(x, **options):
    return x * math.factorial(1 + x.shape[0] // 64)


def test_a_size_is_fixed_only_within_the_range_that_was_asked_for():
    assumed = advised(refusal(in_blocks, RAMP, dynamic_axes=ROWS))
    for options in ({"dynamic_shapes": [{0: Dim("rows", max=63)}]}, {"dynamic_axes": ROWS, "assume": assumed}):
        exported = export(in_blocks, RAMP, **options)
        assert ports(exported.model.inputs) == {"x": ["rows"]}
        assert_matches(exported, in_blocks, torch.randn(63))


def test_a_branch_on_a_size_that_is_too_large_to_verify_keeps_both_sides():
    def function(x, **options):
        return x[:5000] * 2 if x.shape[0] > 5000 else x

    assert_matches(export(function, RAMP, dynamic_axes=ROWS), function, torch.randn(6000))
    assert line_of(function, "return") in refusal(function, RAMP, dynamic_axes=ROWS, capture="export")


def test_a_test_of_a_fixed_axis_freezes_nothing():
    def function(x):
        hidden = x.relu()
        return hidden * 2 if hidden.shape[1] == 4 else hidden / math.sqrt(x.shape[0])

    exported = export(function, torch.randn(2, 4), dynamic_axes=ROWS, capture="trace")
    assert [node.op for node in exported.model.walk()] == ["Relu", "Mul"]


def test_logging_and_checks_freeze_nothing():
    def function(x, **options):
        print(x.max().item(), x.tolist())
        if x.isnan().any():
            print("NaN")
        if x.isfinite().all():
            x = x * 2
        else:
            raise ValueError
        return x

    assert_matches(export(function, RAMP, capture="trace"), function, -RAMP)


def test_an_exception_that_the_model_catches_is_a_branch():
    def function(x, **options):
        try:
            if x.sum() < -100:
                raise ValueError
        except ValueError:
            return x * 0
        return x + 1

    assert_matches(export(function, RAMP), function, RAMP - 50)


def test_a_size_that_is_looked_up_in_a_dict_is_frozen_unless_that_is_a_cache():
    def looked_up(x):
        return x * {50: 3.0}.get(x.shape[0], 1.0)

    @functools.cache
    def ramp(count):
        return torch.arange(count)

    assert line_of(looked_up, "return") in refusal(looked_up, RAMP, dynamic_axes=ROWS, capture="trace")
    exported = export(cached := lambda x: x + ramp(x.shape[0]), RAMP, dynamic_axes=ROWS, capture="trace")
    assert_matches(exported, cached, RAMP[:4])


def test_a_branch_for_an_empty_input_is_kept():
    def function(x):
        return x.new_ones(1) if x.shape[0] == 0 else x.sum(0, keepdim=True)

    assert_matches(export(function, RAMP, dynamic_axes=ROWS), function, RAMP[:0])


def test_a_harmless_branch_on_a_size_is_compared_even_without_verify():
    def function(x):
        return x * 2 if x.shape[0] > 100 else x + x

    assert_matches(export(function, RAMP, dynamic_axes=ROWS, capture="export", verify=False), function, RAMP.repeat(40))


def test_a_clamp_that_a_capture_skips_is_found_far_from_the_example():
    def function(x):
        return x if torch.compiler.is_compiling() else x.clamp(-100, 100)

    assert_matches(export(function, RAMP), function, RAMP * 99)
