"""Control flow, containers and Python arithmetic of scripted models."""

import math

import numpy as np
import pytest
import torch
from torch import Tensor

import judge
from oracle import check, export, floats, ints, refuses

POSITIVE, NEGATIVE = floats(("B", 4), 1, 2), floats(("B", 4), -2, -1)


def early_return(x):
    if x.sum() > 0:
        return x * 2, x[0]
    y = x.exp()
    if y.mean() > 0.5:
        return y, y[1]
    return -y, y[2]


def picks_a_number(x):
    scale, shift = (2, 0.5) if x.sum() > 0 else (x.size(0), 1.5)
    return x * scale + shift


def list_grows_in_a_branch(x):
    parts = [x]
    if x.sum() > 0:
        parts.append(x + 1)
    return torch.cat(parts)


def dict_in_a_branch(x):
    named = {"a": x, "b": x}
    if x.sum() > 0:
        named["b"] = x * 3
    return named["a"] + named["b"]


def checks_its_input(x):
    assert x.size(0) > 1, f"too few rows: {x.size(0)}"
    if x.dim() == 3:
        return x.permute(2, 0, 1)
    return x.t()


def test_branches():
    functions = early_return, picks_a_number, list_grows_in_a_branch, dict_in_a_branch, checks_its_input
    model = check([(f, side) for f in functions for side in (POSITIVE, NEGATIVE)], route="script")
    assert model.op_types["If"] >= 8


def until_small(x):
    steps = 0
    while x.abs().max() > 0.1:
        x = x / 2
        steps += 1
    return x + steps


def breaks_and_continues(x):
    total = x[0]
    for i in range(1, x.size(0), 2):
        if x[i, 0] < -1:
            continue
        total = total + x[i]
        if total[0] > 3:
            break
    return total


def grows(x):
    y = x[:1]
    for i in range(x.size(0)):
        y = torch.cat([y, y[-1:] * x[i]])
    return y


def collects(x):
    rows: list[Tensor] = []
    pair = (x[0], x[1])
    for row in x:
        pair = (pair[1], pair[0] + row)
        rows.append(pair[0])
    return torch.stack(rows), rows[-1]


def nested(x):
    total = torch.zeros(())
    for i in range(x.size(0)):
        for j in range(i):
            total = total + x[i, 0] * x[j, 1]
    return total


def test_loops():
    model = check([(f, ("B", 4)) for f in (until_small, breaks_and_continues, grows, collects, nested)], route="script")
    assert model.op_types["Loop"] == 6


def lists(x):
    items = [x, x + 1] + [x * 2] * 2
    items.insert(1, x - 1)
    items[0] = items.pop()
    items.extend([-x])
    del items[2]
    items.reverse()
    sizes = list(x.shape[1:]) + [n + int(n in [2]) for n in [1, 2, 3]]
    return torch.stack(items[::-2] + items[1:3]), torch.ones(sizes), torch.tensor([[len(items), x.size(0)]])


def dicts(x):
    named = {"a": x, "b": x + 1}
    named.update({"c": x * 2})
    total = named.pop("a") + named.get("d", x)
    for key, value in named.items():
        total = total * 2 + (value if key == "b" else -value)
    return total + len(named.keys()) + torch.stack(list(named.values())).sum(0) + ("c" in named)


def optionals(x):
    bias: Tensor | None = None
    if x.dim() == 2:
        bias = x[0]
    return x if bias is None else x + bias


def arithmetic(x):
    n = x.size(0)
    r = float(n) / 4
    integers = [
        -n // 2,
        -n % 3,
        int(n**2),
        int(n**3),
        abs(2 - n),
        min(n, 6),
        max([n, 4, 6]),
        min([n, 4]),
        sum([n, 1]),
        n & 6,
    ]
    integers += [n | 2, n ^ 3, math.floor(r), math.ceil(r), int(r), int(bool(n - 5)), len(x), x.numel(), int(x[0, 0])]
    reals = [r**0.5, math.sqrt(r), math.exp(r), math.log(r), math.sin(r), math.cos(r), round(r), float(x[0, 0]), r - n]
    flags = [n == 5, n != 5, n < 5, n <= 5, n > 5, n >= 5, not n > 4, any([n > 7, n < 4]), all([n > 3, n < 8])]
    return torch.tensor(integers), torch.tensor(reals), torch.as_tensor(flags), x * x[0, 1].item(), torch.arange(r)


def questions(x, other):
    answers = [x.is_cuda, x.is_cpu, x.is_quantized, x.is_floating_point(), x.is_complex(), x.dtype == other.dtype]
    answers += [
        x.is_same_size(other),
        x.layout == torch.strided,
        x.device.type == "cpu",
        torch.jit.is_scripting() or True,
    ]
    sizes: list[int] = torch._shape_as_tensor(x).tolist()
    return torch.tensor(answers), x.type_as(other), other.to(x.device, x.dtype), torch.zeros(sizes)


def test_python_values_dissolve():
    cases = [*((f, ("B", 4)) for f in (lists, dicts, optionals, arithmetic)), (questions, ("B", 4), ints((3,)))]
    model = check(cases, route="script")
    assert not {"Loop", "SequenceConstruct"} & set(model.op_types)


def test_dropout_that_is_asked_for_stays_random():
    functional = torch.nn.functional
    cases = [(lambda x: functional.dropout(x, 0.25), (4000,)), (lambda x: torch.native_dropout(x, 0.5, False), (3,))]
    dropped, kept, mask = export(cases)(torch.ones(4000), torch.ones(3))
    assert np.isclose(dropped.max(), 4 / 3) and 0.2 < (dropped == 0).mean() < 0.3
    assert kept.all() and mask.all()


def groups_if_any(x):
    kept = x[x[:, 0] > 0]
    if kept.size(0) > 0:
        kept = kept.reshape(kept.size(0), -1, 2)
    return kept.transpose(0, -1).reshape(-1)


def test_a_reshape_that_is_skipped_for_no_elements():
    check([(groups_if_any, POSITIVE), (groups_if_any, NEGATIVE)], route="script")


def changes_dtype(x):
    return x if x.sum() > 0 else x.long()


def test_sides_of_different_dtypes_are_refused():
    refuses((changes_dtype, POSITIVE), r"float32\[.*int64\[", route="script")


def rows_sorted_into_two_lists(x):
    high, low = [x[0] * 0], [x[0] * 0]
    for row in range(x.size(0)):
        side = high if bool(x[row].sum() > 0) else low
        side.append(x[row])
    return torch.stack(high)


def item_set_in_the_picked_list(x):
    first, second = [x, x], [x * 2, x * 2]
    picked = first if x.size(0) > 2 else second
    picked[0] = x + 100
    return first[0] + second[0]


def source_grows_after_the_pick(x):
    first, second = [1], [2]
    picked = first if x.size(0) > 2 else second
    first.append(5)
    return x + len(picked)


def lists_swapped_by_a_loop(x):
    first, second = [1], [2]
    current, other = first, second
    for _ in range(x.size(0)):
        current, other = other, current
    current.append(5)
    return x + len(first)


@pytest.mark.parametrize(
    "function",
    [rows_sorted_into_two_lists, item_set_in_the_picked_list, source_grows_after_the_pick, lists_swapped_by_a_loop],
)
def test_a_list_that_may_have_changed_under_another_name_is_refused(function):
    refuses((function, ("B", 4)), "changed under another name", r"test_scripted\.py:\d+", route="script")


def grows_the_picked_list(x):
    first, second = [x], [x * 2, x]
    picked = first if x.sum() > 0 else second
    picked.append(x + 1)
    return torch.cat(picked)


def none_on_one_side(x):
    bias = x[0] if x.sum() > 0 else None
    return x * 2 if bias is None else x + bias


def test_a_branch_may_pick_a_list_or_none():
    functions = grows_the_picked_list, none_on_one_side
    check([(f, side) for f in functions for side in (POSITIVE, NEGATIVE)], route="script")


def picks_a_string(x):
    mode = "up" if x.sum() > 0 else "down"
    return x + 1 if mode == "up" else x - 1


def test_a_string_that_a_branch_picks_is_refused():
    refuses((picks_a_string, POSITIVE), "one side of this branch", route="script")


class WithOptions(torch.nn.Module):
    def forward(self, images: list[Tensor], bias: Tensor | None = None, scale: float = 2.0):
        total = torch.stack([image.sum() for image in images]) * scale
        return {"total": total if bias is None else total + bias}


def test_list_and_optional_parameters(tmp_path):
    with_options = WithOptions()
    torch.jit.script(with_options).save(str(model := tmp_path / "model.pt"))
    a, b, bias = torch.ones(3), torch.ones(2, 2), torch.tensor(5.0)
    specs = ["a:float32[N]", "b:float32[2,2]"]
    opened = judge.session(judge.export(model, tmp_path / "out.onnx", specs))
    judge.compare(opened, {"a": a.numpy(), "b": b.numpy()}, [with_options([a, b])["total"].numpy()], 0, 0)
    assert [output.name for output in opened.get_outputs()] == ["total"]

    opened = judge.session(judge.export(model, tmp_path / "out.onnx", [*specs, "bias:float32[]", "scale:float64[]"]))
    feed = {"a": a.numpy(), "b": b.numpy(), "bias": bias.numpy(), "scale": np.array(3.0)}
    judge.compare(opened, feed, [with_options([a, b], bias, 3.0)["total"].numpy()], 0, 0)

    with pytest.raises(judge.Fault, match=r"parameters are: images: a list .* bias: .*may be left out"):
        judge.export(model, tmp_path / "out.onnx", [])


def test_a_model_that_always_raises_says_so(tmp_path):
    torch.jit.script(checks_its_input).save(str(model := tmp_path / "model.pt"))
    with pytest.raises(judge.Fault, match=r"always raises: .*too few rows: 1"):
        judge.export(model, tmp_path / "out.onnx", ["x:float32[1,4]"])
