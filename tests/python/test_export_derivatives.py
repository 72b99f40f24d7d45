"""Derivatives as results: force fields, networks that solve differential equations, and saliency maps."""

import pytest
import torch
from torch import nn

from exporting import assert_matches, export

ROWS = {"x": {0: "rows"}}


def forces(energy, x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return -torch.autograd.grad(energy(x).sum(), x)[0]


def curvature(energy, x):
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        [slope] = torch.autograd.grad(energy(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope[:, 0].sum(), x)[0]


def by_backward(energy, x):
    energy(x.requires_grad_()).sum().backward()
    return x.grad


DERIVATIVES = {
    "grad": forces,
    "second": curvature,
    "backward": by_backward,
    "jacrev": lambda energy, x: torch.func.vmap(torch.func.jacrev(energy))(x),
}
AT_FIXED_SIZES = {
    "jacobian": torch.autograd.functional.jacobian,
    "hessian": lambda energy, x: torch.func.vmap(torch.func.hessian(energy))(x),
    "jvp": lambda energy, x: torch.func.jvp(energy, (x,), (torch.ones_like(x),))[1],
}


class Derivative(nn.Module):
    def __init__(self, derive, *layers):
        super().__init__()
        self.energy, self.derive = nn.Sequential(*layers or (nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))), derive

    def forward(self, x):
        return self.derive(self.energy, x)


@pytest.mark.parametrize("kind", DERIVATIVES)
def test_a_derivative_at_any_size(kind):
    model = Derivative(DERIVATIVES[kind]).eval()
    exported = export(model, (torch.randn(4, 3),), dynamic_axes=ROWS)
    assert exported.verified and all(each.grad is None for each in model.parameters())
    assert_matches(exported, model, torch.randn(7, 3))


@pytest.mark.parametrize("kind", AT_FIXED_SIZES)
def test_a_derivative_for_which_pytorch_fixes_the_sizes(kind):
    model = Derivative(AT_FIXED_SIZES[kind]).eval()
    assert_matches(export(model, (torch.randn(4, 3),)), model, torch.randn(4, 3))


def test_an_example_that_requires_a_gradient():
    model = Derivative(lambda energy, x: torch.autograd.grad(energy(x).sum(), x)[0]).eval()
    exported, x = export(model, (torch.randn(4, 3, requires_grad=True),), dynamic_axes=ROWS), torch.randn(6, 3)
    assert_matches(exported, lambda x: model(x.requires_grad_()), x)


class ForceField(nn.Module):
    """Atoms exchange messages along edges, weighted by a function of their distance."""

    def __init__(self):
        super().__init__()
        self.embedding, self.filter = nn.Embedding(5, 8), nn.Sequential(nn.Linear(6, 8), nn.Softplus())
        self.readout = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 1))

    def forward(self, species, positions):
        positions.requires_grad_(True)
        first, second = self.pairs(positions)
        distances = (positions[first] - positions[second]).norm(dim=-1, keepdim=True)
        basis = torch.exp(-((distances - torch.linspace(0, 2.5, 6)) ** 2)) * (torch.cos(distances * 1.25) + 1)
        atoms = self.embedding(species)
        atoms = atoms.index_add(0, first, atoms[second] * self.filter(basis))
        energy = self.readout(atoms).sum()
        return energy, -torch.autograd.grad(energy, positions)[0]

    @staticmethod
    def pairs(positions):
        distances = (positions[:, None] - positions).square().sum(-1)
        return ((distances > 0) & (distances < 6.25)).nonzero().unbind(1)


def test_a_force_field_with_a_neighbour_list():
    torch.manual_seed(0)
    model = ForceField().eval()
    axes = {"species": {0: "atoms"}, "positions": {0: "atoms"}}
    exported = export(model, (torch.randint(5, (6,)), torch.randn(6, 3)), dynamic_axes=axes)
    assert_matches(exported, model, torch.randint(5, (11,)), torch.randn(11, 3))


def test_a_saliency_map_through_convolution_and_attention():
    torch.manual_seed(0)
    features = nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(2)
    model = Derivative(forces, *features, nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), nn.Linear(4, 1)).eval()
    assert_matches(export(model, (torch.randn(2, 3, 10, 10),), dynamic_axes=ROWS), model, torch.randn(3, 3, 10, 10))
