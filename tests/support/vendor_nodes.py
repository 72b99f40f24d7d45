"""Tests what `fix` makes of single nodes of ONNX Runtime's own operators."""

from single_nodes import Fixed, Node, converts, normal


def ms(name, *inputs, **attributes):
    return Node("com.microsoft::" + name, *inputs, **attributes)


def weight(*shape):
    return Fixed(normal(*shape) / 2)


def lowers(nodes, **options):
    return converts(nodes, source=17, to=[None, 24], dynamic=True, **options)
