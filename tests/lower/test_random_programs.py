"""Seeded random modules with control flow, lists, views, writes and state agree with eager PyTorch at every call."""

import importlib.util
import random
import sys

import pytest
import torch

import judge
from saved_models import scripted
from streaming import Stream

STEPS = 9

# Every tensor variable has the shape [n,4]. A, B and C stand for any of them, and K for a small integer.
STATEMENTS = [
    "A = B * 0.5 + C",
    "A = B",
    "A = B.clone()",
    "A = B.flip(0).t().contiguous().t()",
    "A = B.t().t()",
    "A = B.contiguous()",
    "A = B.reshape(-1).view(-1, 4)",
    "A = B.to(torch.float32)",
    "A = (B.double() / 3 + C).float()",
    "A = B + (C * 4).half().long()",
    "A = torch.where(B > C, B, C.sum(0, keepdim=True) / 4)",
    "A.add_(K)",
    "A += B.double().sin()",
    "A[0] = B[-1] * 0.5",
    "A[:, K].mul_(-1)",
    "A[1:, ::2].add_(1)",
    "A.t()[K].zero_()",
    "A.chunk(2, 1)[1].neg_()",
    "A.diagonal().fill_(K)",
    "A.unsqueeze(0).transpose(0, 2)[1:3].clamp_(-1, 1)",
    "A.reshape(-1)[K] = 2.0",
    "A[B > 0] = 0.25",
    "items.append(A + 1)",
    "items[0] = A * 2",
    "items = [items[-1], A.clone()]",
    "A = items[-1] + len(items)",
    "A = torch.stack(items).sum(0) / 4",
    "count += K",
    "A = B + count",
    "self.calls += 1",
    "A = B + self.calls % 3",
    "self.flag = not self.flag",
    "self.total.add_(A[0])",
    "self.total[K] = A.sum() / 8",
    "self.memory = self.memory * 0.5 + A[-1]",
    "A = B + self.total - self.memory",
    "self.rows = torch.cat([self.rows, A])[-3:]",
    "A = B + self.rows.sum() / 4",
]
CONDITIONS = ["bool(A.sum() > 0.1)", "x.size(0) > 2", "self.flag", "self.calls % 2 == 0", "len(self.rows) > 0"]
LOOPS = ["for _ in range(x.size(0)):", "for _ in range(2):"]

MODULE = """import torch


class Program(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.memory, self.rows, self.calls, self.flag = torch.zeros(4), torch.zeros(0), 0, False

    def forward(self, x: torch.Tensor):
        a, b, c, items, count = x + 1, x * 2, x.cos(), [x - 1], 0
{body}
        return a + 0, b + 0, c + 0, torch.stack(items) + count
"""


def block(draw, length, depth):
    def line(template):
        for letter in "ABC":
            template = template.replace(letter, draw.choice("abc"))
        return "    " * (depth + 2) + template.replace("K", str(draw.randint(1, 3)))

    for _ in range(length):
        kind = draw.random() if depth < 2 else 1
        if kind < 0.2:
            yield line(f"if {draw.choice(CONDITIONS)}:")
            yield from block(draw, 2, depth + 1)
            yield line("else:")
            yield from block(draw, 1, depth + 1)
        elif kind < 0.3:
            yield line(draw.choice(LOOPS))
            yield from block(draw, 2, depth + 1)
        else:
            yield line(draw.choice(STATEMENTS))


def is_exported(folder, seed):
    """Fails if the model is wrong, or is refused for any reason but a write to what may or may not be an alias."""
    source = MODULE.format(body="\n".join(block(random.Random(seed), STEPS, 0)))
    print(source)
    (path := folder / f"program_{seed}.py").write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    sys.modules[path.stem] = loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    try:
        stream = Stream(scripted(folder, loaded.Program()), folder, "x:float32[n,4]")
    except judge.Fault as fault:
        assert fault.kind == "refused" and ("share storage" in fault.said or "another name" in fault.said), fault.said
        return False
    torch.manual_seed(seed)
    stream.follows(loaded.Program(), [torch.randn(rows, 4) for rows in (3, 2, 4, 1, 3)], tolerance=1e-3)
    return True


@pytest.mark.parametrize("first", [0, 8])
def test_random_programs(tmp_path, first):
    assert sum(is_exported(tmp_path, seed) for seed in range(first, first + 8)) >= 4
