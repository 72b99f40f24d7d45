"""A model whose names try to be markup, commands to a terminal, and lines of a listing."""

from graph_text import parse

NAMES = [
    '<script>document.title="taken"</script>',
    '"><img src=x onerror=alert(1)>',
    "&lt;b&gt; 'it' \\N \\",
    "</td></table>>]; evil -> worse;",
    "größe 尺寸",
]
CONTROLS = "\x1b[31m\x1b]0;title\x07\x9b\u202e\nwrote"
SHOWN_CONTROLS = r"\x1b[31m\x1b]0;title\x07\u009b\u202e"


def save(path, operator="Sigmoid", domain=""):
    """The names are those of the input, a node, the output, a size and a weight; one is not even UTF-8."""
    model = parse("(float[N,3] x) => (float[N,3] y) { s = Sigmoid(x) t = Mul(x, s) y = Add(t, w) }", w=(3,))
    graph = model.graph
    names = {"x": NAMES[0], "y": NAMES[2], "w": NAMES[4], "s": CONTROLS, "t": "raw??"}
    for node in graph.node:
        node.input[:] = [names[name] for name in node.input]
        node.output[:] = [names[name] for name in node.output]
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names[value.name]
    for port in (*graph.input, *graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = NAMES[3]
    for node, name in zip(graph.node, [NAMES[1], CONTROLS, NAMES[4]], strict=True):
        node.name = name
    graph.node[0].op_type, graph.node[0].domain = operator, domain
    path.write_bytes(model.SerializeToString().replace(b"raw??", b"raw\x9b\xff"))
    return path
