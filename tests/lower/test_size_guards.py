"""A captured graph holds only for some sizes. At the others the export is refused, or the model stops."""

import pytest
import torch
import torch.nn.functional as F

from oracle import check, export, refuses
from saved_models import Calls, Converted, attempt, program

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")

AUTO = torch.export.Dim.AUTO
THREE_ROWS = {"B": (3, 6, 2)}
BAKED = {
    "arange": lambda x: x + torch.arange(int(x.shape[0]))[:, None],
    "zeros": lambda x: torch.cat([x, torch.zeros(len(x), 1)], 1),
    "reshape": lambda x: x.reshape(int(x.shape[0]), -1).softmax(1),
    "merged": lambda x: x.reshape(int(x.shape[0]) * 4, -1).softmax(1),
    "loop": lambda x: torch.stack([x[row] * row for row in range(x.shape[0])]),
    "windows": lambda x: torch.cat([x[row : row + 2].flip(0) for row in range(0, x.shape[0], 2)]),
    "unpacked_split": lambda x: torch.cat([piece.flip(0) for piece in x.split(2)]),
    "iteration": lambda x: torch.stack([row.softmax(0) for row in x]),
}


@pytest.mark.parametrize("kind", BAKED)
def test_an_axis_whose_size_a_trace_baked_in_is_not_declared_dynamic(kind):
    refuses((BAKED[kind], ("B", 4)), "B_0", r"test_size_guards\.py:\d+", "--assume any_size", sizes=THREE_ROWS)


def test_a_baked_size_is_right_where_the_axis_is_fixed():
    check([(function, (3, 4)) for function in BAKED.values()])


def test_a_batch_of_1_may_be_baked_in_too():
    refuses((BAKED["reshape"], ("B", 4)), "is 1", sizes={"B": (1, 2, 3)})


def test_a_constant_that_only_equals_the_traced_size_is_not_baked():
    def function(x):
        return x.view(-1, 2, 2), x.view(x.size(0), 2, -1), x[:, 0] + x[:, 1], x[0], x * torch.arange(4)

    check((function, ("B", 4)), sizes={"B": (2, 3, 1)})


def test_the_user_may_state_that_the_number_holds_at_every_size():
    check((lambda x: x.reshape(3, -1), ("B", 6)), sizes=THREE_ROWS, flags=["--assume", "any_size"])


def test_with_every_axis_named_a_baked_size_stops_the_model():
    model = export((BAKED["reshape"], ("B", "N")), sizes=THREE_ROWS)
    assert model(torch.ones(3, 2))[0].tolist() == [[0.5, 0.5]] * 3
    with pytest.raises(Exception, match="the trace holds only where B_0 is 3"):
        model(torch.ones(6, 2))


@pytest.mark.parametrize(
    ("function", "route"),
    [
        (lambda x: x.squeeze(0).softmax(0), "pt"),
        (lambda x: x.squeeze(0).softmax(0), "pt2"),
        (lambda x: torch.ones(x.squeeze(0).size(0)), "pt"),
    ],
)
def test_a_squeeze_that_keeps_its_axis_stops_at_size_1(function, route):
    model = check((function, ("B", 4)), route=route)
    with pytest.raises(Exception, match="squeeze would drop"):
        model(torch.ones(1, 4))


def test_a_squeeze_whose_readers_ignore_the_batch_works_at_size_1():
    def function(x):
        return F.linear(x.squeeze().relu(), torch.ones(2, 4)).softmax(-1)

    model, x = check((function, ("B", 4, 1))), torch.randn(1, 4, 1)
    assert model(x)[0].ravel().tolist() == pytest.approx(function(x).tolist())


def test_a_guard_in_a_branch_stops_only_that_branch(tmp_path):
    def function(x):
        return torch.cond(x.sum() > 0, lambda y: y.squeeze(0).softmax(0), torch.neg, (x,))

    model = Converted(program(tmp_path, Calls(function), torch.ones(3, 4), dynamic_shapes=({0: AUTO},)), tmp_path)
    model.gives(torch.full((2, 4), 0.5), torch.ones(2, 4))
    model.gives(torch.ones(1, 4), -torch.ones(1, 4))
    with pytest.raises(Exception, match="squeeze would drop"):
        model(torch.ones(1, 4))


def test_a_solver_stops_where_matrices_would_be_vectors():
    model = check(
        (lambda a, b: torch.linalg.solve(a + 9 * torch.eye(3), b), ("B", 3, 3), (3, 3)), sizes={"B": (2, 4, 5)}
    )
    with pytest.raises(Exception, match="vectors for matrices"):
        model(torch.ones(3, 3, 3), torch.ones(3, 3))


def checked(x):
    count = (x > 0).sum().item()
    torch._check(count > 8)
    return x * 2 if count > 8 else x - 1


@pytest.mark.parametrize(
    ("function", "inside", "outside"),
    [
        (lambda x: x * 2 if x.shape[0] > 4 else x - 1, (5, 3), (4, 3)),
        (lambda x: x * 2 if x.shape[0] < 20 else x - 1, (1, 3), (20, 3)),
        (lambda x: x * 2 if x.shape[0] != 5 else x - 1, (1, 3), (5, 3)),
        (lambda x: x * 2 if x.shape[0] % 4 == 0 else x - 1, (12, 3), (6, 3)),
        (lambda x: x * 2 if x.shape[1] % 2 != 0 else x - 1, (1, 5), (8, 4)),
        (lambda x: x > 0 if x.shape[0] > x.shape[1] else x < 0, (5, 4), (5, 5)),
        (lambda x: x * 2 if x.shape[0] * x.shape[1] <= 30 else x - 1, (5, 6), (6, 6)),
        (checked, (3, 3), (2, 3)),
    ],
)
def test_a_program_stops_outside_the_sizes_that_it_was_exported_for(tmp_path, function, inside, outside):
    path = program(tmp_path, Calls(function), torch.ones(8, 3), dynamic_shapes=({0: AUTO, 1: AUTO},))
    model = Converted(path, tmp_path)
    model.gives(function(torch.ones(inside)), torch.ones(inside))
    with pytest.raises(Exception, match=r"exported only for|Runtime assertion"):
        model(torch.ones(outside))


def test_a_mask_may_select_more_elements_than_the_tensor_that_it_broadcasts(tmp_path):
    def function(x):
        return x.masked_select(x[:, None] + x > 0)

    x = torch.arange(4.0)
    Converted(program(tmp_path, Calls(function), x), tmp_path).gives(function(x), x)


def test_a_size_that_is_fixed_outside_the_range_is_refused(tmp_path):
    sizes = ({0: torch.export.Dim("rows", max=10)},)
    path = program(tmp_path, Calls(torch.neg), torch.ones(8, 3), dynamic_shapes=sizes)
    code, said = attempt("export", path, "-o", tmp_path / "out.onnx", "--input", "x:float32[11,3]")
    assert code == 1 and "axis 0 of x is at most 10" in said
    x = torch.ones(11, 3)
    Converted(path, tmp_path, flags=["--assume", "any_size"]).gives(-x, x)


def test_an_ordinary_program_has_no_guard():
    layers = torch.nn.Sequential(torch.nn.Conv2d(2, 2, 3, padding=1), torch.nn.ReLU())
    model = check((layers, ("B", 2, "H", "W")), route="pt2", sizes={"B": (2, 1, 3), "H": (5, 1, 4)})
    assert model.op_types == {"Conv": 1, "Relu": 1}
