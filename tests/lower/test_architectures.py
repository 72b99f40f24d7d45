"""Real architectures match eager PyTorch at sizes other than the example's."""

import pytest

import architectures


@pytest.mark.parametrize(("name", "route"), architectures.CASES)
def test_architecture(name, route):
    architectures.measure(name, route)
    if name in ("resnet", "bert", "unet"):
        for opset in (11, 13, 17, 24):
            architectures.measure(name, route, opset)
