"""Dependencies point one way, as docs/internals/architecture.md draws them."""

import re

from judge import ROOT

# From the lowest to the highest. A layer may include those before it.
LAYERS = re.findall(
    r"^\| `(?:src/)?(\w+)[^|]*` \|",
    (ROOT / "docs/internals/architecture.md").read_text().split("## Layout")[1].split("\n## ")[0],
    re.MULTILINE,
)
# The other public headers declare the commands and their options, which the rule drivers are the first to need.
PLAIN_DATA = {"suture/error.hpp", "suture/report.hpp", "suture/read_options.hpp"}


def includes():
    """(file, its layer, what it includes, in which brackets)"""
    paths = [path for top in ("include", "src", "passes", "python") for path in (ROOT / top).rglob("*.[ch]pp")]
    for name in sorted(path.relative_to(ROOT).as_posix() for path in paths):
        layer = name.removeprefix("src/").split("/")[0]
        for bracket, header in re.findall(r'^#include ([<"])(.*)[>"]', (ROOT / name).read_text(), re.MULTILINE):
            yield name, layer, header, bracket


def is_allowed(layer, header):
    target = header.split("/")[0]
    if target == "suture":
        return header in PLAIN_DATA or layer == "include" or LAYERS.index(layer) >= LAYERS.index("rewrite")
    return "/" not in header or LAYERS.index(target) <= LAYERS.index(layer)


def test_no_layer_includes_a_higher_one():
    own = [(name, layer, header) for name, layer, header, bracket in includes() if bracket == '"']
    assert {layer for _, layer, _ in own} == set(LAYERS)
    assert [(name, header) for name, layer, header in own if not is_allowed(layer, header)] == []


def test_public_headers_need_only_the_standard_library():
    others = [(name, header) for name, layer, header, bracket in includes() if layer == "include" and bracket == "<"]
    assert others and [(name, header) for name, header in others if not header.isidentifier()] == []


def test_only_the_helper_program_includes_libtorch():
    names = [name for name, _, header, bracket in includes() if bracket == "<" and re.match("torch|ATen|c10", header)]
    assert {name.rpartition("/")[0] for name in names} == {"src/torchscript/libtorch"}
