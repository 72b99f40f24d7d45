import pytest
import torch
from torch import nn

from oracle import check, ints


class GraphLayer(nn.Module):
    def __init__(self, layout):
        super().__init__()
        torch.manual_seed(0)
        self.register_buffer("neighbours", (torch.randn(6, 6) * (torch.rand(6, 6) < 0.4)).to_sparse(layout=layout))

    def forward(self, x):
        return torch.sparse.mm(self.neighbours, x), x.t() @ self.neighbours, self.neighbours @ x[:, 0]


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_a_product_with_a_constant_keeps_only_its_entries(layout):
    model = check((GraphLayer(layout), (6, "N")))
    assert [6, 6] not in [list(weight.dims) for weight in model.model.graph.initializer]


def test_a_matrix_that_the_model_builds_adds_up_repeated_entries():
    def propagate(edges, weights, x):
        matrix = torch.sparse_coo_tensor(edges, weights, (x.size(0), x.size(0)))
        return (
            torch.sparse.addmm(x, matrix.t(), x, beta=0.5, alpha=2.0),
            (matrix.coalesce() * 2).to_dense(),
            torch.sparse.mm(x.t().to_sparse(), x),
            torch.tensor([matrix.is_sparse, x.is_sparse]),
        )

    check((propagate, ints((2, "E"), 0, 3), ("E",), ("N", 4)), route="script")
