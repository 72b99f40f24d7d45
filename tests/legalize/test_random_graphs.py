"""Seeded graphs of mixed precision with branches and loops keep their results through other opsets."""

import random

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from graph_text import feeds, parse
from soundness import plain_session, through

# Values are named by dtype: a is float64, b float32, c float16 and d int64.
SHARED = ["Abs({0})", "Neg({0})", "Max({0}, {1})", "Min({0}, {1})", "Add({0}, {1})", "Sub({0}, {1})", "Relu({0})"]
FLOATING = ["Atan({0})", "Asinh({0})", "Softsign({0})", "Cos({0})", "Elu({0})", "Softmax<axis=1>({0})"]
WINDOWS = ["Conv<pads=[1,1]>({0}, w)", "AveragePool<kernel_shape=[3], pads=[1,1]>({0})"]
KINDS = {"a": SHARED + FLOATING + WINDOWS, "b": SHARED, "c": SHARED[:4], "d": SHARED}


class Program:
    """Its float32 and float16 steps are exact or round once, so every result must have the digits of float64."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def name(self, kind):
        self.count += 1
        return f"{kind}{self.count}"

    def block(self, values, steps, depth):
        """Returns its text. `values` lists the visible names of each kind, and grows."""
        lines = []
        for _ in range(steps):
            kind = self.random.choice("aaabcd")
            name, choice = self.name(kind), self.random.random()
            operands = [self.random.choice(values[kind][-3:]) for _ in range(2)]
            if choice < 0.15 and depth > 0:
                sides = [self.body(values, kind, depth) for _ in range(2)]
                branches = [
                    f"{side}_branch = g() => ({r}) {{ {t} }}"
                    for side, (t, r) in zip(("then", "else"), sides, strict=True)
                ]
                node = f"If<{', '.join(branches)}>(flag)"
            elif choice < 0.3 and depth > 0:
                step, going, more, carried = (self.name(each) for each in ("i", "g", "m", kind))
                text, result = self.body(values | {kind: [carried]}, kind, depth)
                ports = f"(int64 {step}, bool {going}, {carried}) => (bool {more}, {result})"
                node = f"Loop<body = g{ports} {{ {more} = Identity({going}) {text} }}>(two, yes, {operands[0]})"
            elif choice < 0.45 and kind == "a":
                node = f"Cast<to=11>({self.random.choice(values[self.random.choice('bc')])})"
            else:
                node = self.random.choice(KINDS[kind]).format(*operands)
            lines.append(f"{name} = {node}")
            values[kind].append(name)
        return "\n".join(lines)

    def body(self, values, kind, depth):
        inner = {each: list(names) for each, names in values.items()}
        text, result = self.block(inner, 4, depth - 1), self.name(kind)
        return f"{text} {result} = Identity({inner[kind][-1]})", result


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph_keeps_its_digits(seed):
    values = {kind: [kind] for kind in KINDS}
    body = Program(seed).block(values, 24, 2)
    inputs = "double[n,2,5] a, float[n,2,5] b, float16[n,2,5] c, int64[n,2,5] d, bool flag"
    outputs = ", ".join(name for names in values.values() for name in names[1:])
    weights = {"w": np.random.default_rng(seed).normal(size=(2, 2, 3)) / 3, "two": np.array(2), "yes": np.array(True)}
    model = parse(f"({inputs}) => ({outputs}) {{ {body} }}", 22, **weights)
    result = plain_session(through("fix", model, "--opset", (11, 13, 18, 22)[seed % 4], "--simplify"))
    for feed in feeds(model, (2, 3)):
        for got, right in zip(result.run(None, feed), ReferenceEvaluator(model).run(None, feed), strict=True):
            np.testing.assert_allclose(got, right, rtol=1e-11, atol=1e-12, strict=True)
