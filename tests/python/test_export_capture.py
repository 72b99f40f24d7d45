"""Choosing a capture, and telling a right one from a wrong one."""

import numpy as np
import pytest
import torch
from torch import nn

import suture
from exporting import Calling, advised, assert_gives, assert_matches, export, line_of, refusal

X = torch.arange(1.0, 13).reshape(3, 4) / 7
ROWS = {"x": {0: "rows"}}


class Gate(nn.Module):
    def forward(self, x, shift: int = 0, bias: torch.Tensor | None = None):
        if x.sum() > 0:
            return x + shift
        return -2 * x


class Unscriptable(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, x, **options):
        return self.inner(x)


def test_a_script_module_with_fixed_arguments():
    exported = export(torch.jit.script(Gate()), (X, 3, None), dynamic_axes=ROWS)
    for x in (X, -X[:2]):
        assert_gives(exported, [x], Gate()(x, 3))


def test_a_traced_module_and_a_script_function():
    model = nn.Linear(4, 2)
    assert_matches(export(torch.jit.trace(model, X), X, input_names=["x"], dynamic_axes=ROWS), model, X[:2])
    assert_matches(export(torch.jit.script(through_a_view), X), through_a_view, -X)


def test_a_branch_in_a_submodule_is_scripted_alone():
    model = Unscriptable(gate := Gate())
    exported = export(model, X, dynamic_axes=ROWS)
    assert model.inner is gate
    for x in (X, -X[:2]):
        assert_matches(exported, model, x)


def through_a_view(x):
    flags = torch.zeros(2)
    flags[0] = x.sum()
    return x if flags.max() > 0 else -x


def by_count(x):
    return x if len(x[x > -9]) > 2 else -x


@pytest.mark.parametrize("function", [through_a_view, by_count])
def test_a_trace_keeps_a_branch_that_depends_on_the_input_indirectly(function):
    exported = export(Unscriptable(function), X, capture="trace")
    for x in (X, X - 99):
        assert_matches(exported, function, x)


def without_source(text):
    """As code from `python -c` is."""
    exec(text, scope := {"torch": torch})
    return scope["made"]


EXITS = """
class Exits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(4, 4) for _ in range(3))

    def forward(self, x):
        y = x.clone()
        for depth, layer in enumerate(self.layers):
            x -= 1
            y = layer(y)
            if (x + y.tanh() / 999).mean() < 0:
                return y, torch.tensor(depth)
        return -y, torch.tensor(3)

made = Exits()
"""


def test_every_branch_of_code_without_source_is_traced_and_nothing_runs_twice():
    model = without_source(EXITS)
    exported = export(model, X, dynamic_axes=ROWS)
    for depth in range(4):
        assert_matches(exported, model, X[:2] / 9 + depth)
    assert [node.op for node in exported.model.walk()].count("Gemm") == 3


def test_traced_branches_around_a_scripted_loop():
    class Outer(Unscriptable):
        def forward(self, x, **options):
            return self.inner(x) if x.min() > 0 else -x

    exported = export(model := Outer(Doubling()), X)
    for x in (X, 9 * X, -X):
        assert_matches(exported, model, x)


def halving(x):
    while x.abs().max() > 1:
        x = x[1:] / 2
    return x


def after_a_draw(x):
    return x if (x + torch.rand_like(x)).sum() > 0 else -x


def of_those_below(x):
    return x[x < -99].max() if (x < -99).any() else x.max()


@pytest.mark.parametrize("function", [halving, after_a_draw, of_those_below])
def test_a_branch_whose_other_side_cannot_be_traced_is_named(function):
    line = line_of(function, "while" if function is halving else "return")
    assert line in refusal(Calling(lambda x: function(x)), X)


def test_a_branch_on_a_size_in_code_without_source():
    function = without_source("made = lambda x: x * 2 if x.shape[0] > 100 else x + 1")
    exported = export(function, X, dynamic_axes=ROWS)
    for x in (X[:2], torch.randn(200, 4)):
        assert_matches(exported, function, x)


def in_pieces(x):
    return torch.cat([piece.softmax(0) for piece in x.split(64)])


def test_the_number_of_pieces_follows_the_size():
    assert_matches(export(in_pieces, X, dynamic_axes=ROWS), in_pieces, torch.randn(200, 4))


def test_a_trace_follows_data():
    assert_matches(export(lambda x: x.data * 2, X, capture="trace"), lambda x: x * 2, -X)


def test_checks_and_constants_freeze_nothing():
    def function(x):
        assert x.shape[0] > 0
        if (x != x).any():
            raise ValueError
        width = int(x.size(1))
        for step in torch.arange(3):
            x = x + width if step > 0 else x
        return x

    assert_matches(export(Calling(function), X, dynamic_axes=ROWS, capture="trace"), function, X[:2])


def test_a_frozen_value_is_a_mismatch_and_the_earlier_file_stays(tmp_path):
    def function(x):
        return torch.from_numpy(np.sort(x.numpy())) + x

    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(suture.MismatchError) as caught:
        suture.export(Calling(function), X, path)
    assert line_of(function, "return") in str(caught.value)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


class BySize(nn.Module):
    def forward(self, x):
        if x.shape[0] > 100:
            return x * 2
        return x + 1


def test_a_branch_on_a_size_is_found_far_from_the_example():
    exported = export(BySize(), X, dynamic_axes=ROWS)
    assert exported.capture == "script"
    assert_matches(exported, BySize(), torch.randn(200, 4))
    assert export(BySize(), X, dynamic_axes=ROWS, verify=False).capture == "script"
    with pytest.raises(suture.MismatchError, match=r"x \[101, 4\]"):
        suture.export(BySize(), X, dynamic_axes=ROWS, capture="export")


def test_the_side_of_a_branch_that_holds_for_all_sizes_is_captured():
    model = Calling(lambda x: (nn.functional.pad(x, (0, 0, 0, -x.shape[0] % 3)) if x.shape[0] % 3 else x) + 1)
    exported = export(model, X, dynamic_axes=ROWS)
    for rows in (6, 7):
        assert_matches(exported, model, torch.randn(rows, 4))


class Doubling(nn.Module):
    def forward(self, x):
        while x[0].sum() - 1 < 100:
            x = 2 * x - x.mean() * (x.shape[0] == 1) * 2
        return x


def test_a_loop_that_never_ends_on_other_inputs():
    assert_matches(export(Doubling(), X, dynamic_axes=ROWS), Doubling(), X[1:])


@torch.library.custom_op("export_tests::scale", mutates_args=())
def scale(x: torch.Tensor, factor: float) -> torch.Tensor:
    return torch.from_numpy(x.numpy() * factor)


scale.register_fake(lambda x, factor: torch.empty_like(x))
SCALED = Calling(lambda x: scale(x, 3.0) + 1)


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_a_custom_operator_is_lowered_by_text_or_by_a_function(capture):
    @suture.lowering(torch.ops.export_tests.scale)
    def lower(op, x, factor):
        return op.Mul(x, factor)

    for rules in ("export_tests::scale(x, factor) => x * factor;", [lower]):
        assert_matches(export(SCALED, X, rules=rules, dynamic_axes=ROWS, capture=capture), SCALED, -X[:2])


def test_a_wrong_or_missing_lowering(tmp_path):
    with pytest.raises(suture.MismatchError, match="differs in 12 of 12"):
        suture.export(SCALED, X, tmp_path / "model.onnx", rules="export_tests::scale(x, factor) => x + factor;")
    with pytest.raises(suture.ModelError, match=r"(?s)export_tests::scale.*rules=") as caught:
        suture.export(SCALED, X, tmp_path / "model.onnx")
    assert [fault.name for fault in caught.value.report.faults] == ["placeholder"]
    assert list(tmp_path.iterdir()) == []
    assert not export(SCALED, X, keep_placeholders=True, expect=["Not verified"]).verified


def test_tolerances_can_be_given():
    rules = "export_tests::scale(x, factor) => x * 3.01;"
    assert export(SCALED, X, rules=rules, rtol=0.01).verified
    with pytest.raises(suture.MismatchError):
        suture.export(SCALED, X, rules=rules, capture="export")


def test_an_example_of_zeros_hides_nothing():
    with pytest.raises(suture.MismatchError, match="other inputs"):
        suture.export(SCALED, torch.zeros(1, 4), rules="export_tests::scale(x, factor) => Neg(x);", capture="export")


class Double(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return 2 * x


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_an_autograd_function(capture):
    assert_gives(export(Calling(lambda x: Double.apply(x) + 1), X, capture=capture), [-X], 1 - 2 * X)


def test_code_for_export_that_changes_the_results_must_be_asked_for():
    model = Calling(lambda x: x + 1 if torch.onnx.is_in_onnx_export() else x - 1)
    for verify in (True, False):
        assert advised(refusal(model, X, verify=verify, capture="export")) == ["is_in_onnx_export"]
    assert_gives(export(model, X, assume=["is_in_onnx_export"]), [X], X + 1)
    assert not torch.onnx.is_in_onnx_export()


def test_code_for_a_compiler_is_not_taken_if_it_changes_the_results():
    model = Calling(lambda x: x + 1 if torch.compiler.is_compiling() else x - 1)
    assert_gives(export(model, X), [X], X - 1)


def test_dropout_that_stays_on_in_evaluation_mode():
    exported = export(
        Calling(lambda x: nn.functional.dropout(x, training=True)), X.repeat(9, 1), expect=["only shapes"]
    )
    assert (exported.model.run([X.repeat(9, 1).numpy()])[0] == 0).any()


def test_a_function_puts_the_modules_that_it_calls_in_evaluation_mode():
    model = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout())
    exported = export(lambda x: model(x), X)
    assert model.training
    assert_matches(exported, model.eval(), X)


def test_autocast():
    model = nn.Linear(4, 2)
    with torch.autocast("cpu", dtype=torch.float16):
        assert_matches(export(model, X), model, -X, tolerance=2e-2)


class MixedPrecision(nn.Module):
    def __init__(self, dtype):
        super().__init__()
        self.layers, self.dtype = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 8)), dtype

    def forward(self, x):
        with torch.autocast("cpu", dtype=self.dtype):
            y = self.layers(x)
        return y.float()


@pytest.mark.parametrize("capture", ["export", "trace"])
def test_an_autocast_region_is_verified_as_exactly_as_its_dtype_allows(capture):
    exported = export(model := MixedPrecision(torch.float16), X, capture=capture)
    assert exported.verified
    assert_matches(exported, model, -X, tolerance=4e-3)


def test_a_region_in_bfloat16_is_verified_by_a_float32_copy():
    exported = export(MixedPrecision(torch.bfloat16), X, expect=["float32 copy"])
    assert exported.verified and "bfloat16" in {each.dtype for each in exported.model.initializers}


def test_a_number_of_outputs_that_follows_a_size():
    with pytest.raises(suture.MismatchError):
        suture.export(Calling(lambda x: list(x.unbind(0))), X, dynamic_axes=ROWS)


def test_distributions_that_check_their_arguments():
    def sample(x):
        kinds = torch.distributions
        return kinds.Gamma(x.exp(), 2.0).sample(), kinds.MultivariateNormal(x, torch.eye(4)).sample()

    assert export(Calling(sample), X, dynamic_axes=ROWS, expect=["only shapes"]).capture == "export"


def test_random_numbers():
    assert not export(Calling(lambda x: x + torch.randn_like(x)), X, dynamic_axes=ROWS, expect=["only shapes"]).verified


def test_a_number_of_pieces_that_changes_at_a_few_sizes():
    with pytest.raises(suture.MismatchError):
        suture.export(lambda x: x.chunk(3)[-1], torch.randn(6), dynamic_axes=ROWS, capture="export")


def test_a_branch_on_a_buffer_that_keeps_state_is_named():
    class WarmingUp(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x, **options):
            self.calls += 1
            return x * 2 if self.calls > 5 else x

    assert line_of(WarmingUp, "return") in refusal(WarmingUp(), X)


@pytest.mark.parametrize("function", [lambda x, k: x.softmax(k), lambda x, k: x * k if isinstance(k, int) else x])
def test_a_number_that_cannot_be_an_input_is_fixed(function):
    exported = export(function, (X, 1), input_names=["x", "k"], expect=["fixed at the example's: k"])
    assert_gives(exported, [-X], function(-X, 1))


def test_a_write_before_a_test_is_not_made_twice():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", torch.zeros(1))

        def forward(self, x, **options):
            if x.sum() < 0:
                self.count += 1
                return x + self.count if x.max() > 3 else x
            return x

    assert line_of(Counting, "x.sum()") in refusal(Counting(), X, verify=False)


def test_experts_that_get_one_row_or_none_of_the_example():
    def function(x):
        y = torch.zeros_like(x)
        for scale, chosen in enumerate([x[:, 0] < 0, x[:, 0] > 1], 2):
            if chosen.any():
                y[chosen] = x[chosen] * scale
        return y

    assert_matches(export(function, X, dynamic_axes=ROWS), function, torch.cat([X, -X, X]))


def test_the_checks_of_pytorch_s_layers_freeze_nothing():
    export(nn.LSTM(4, 2), X[:, None], input_names=["x"], dynamic_axes={"x": [0, 1]}, capture="trace")


def test_an_input_with_the_name_of_a_weight():
    export(nn.Sequential(nn.Linear(4, 2)), X, input_names=["0.weight"])


def test_a_traced_operator_is_put_down_to_the_model_s_line():
    def function(x):
        return scale(x, 2.0)

    place = line_of(function, "return").split(": ")[0]
    with pytest.raises(suture.ModelError, match=f"scale x1 at {place}"):
        suture.export(function, X, capture="trace")


def test_a_branch_whose_error_the_model_swallows():
    def forgiving(x):
        try:
            if x.sum() < -100:
                return x * 0
        except Exception:
            pass
        return x + 1

    exported = export(Calling(forgiving), X)
    for x in (X, X - 50):
        assert_matches(exported, forgiving, x)
