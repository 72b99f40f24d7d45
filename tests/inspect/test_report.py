"""`--report`, as JSON and as a page that a browser opens."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from PIL import Image

import awkward
from commands import call
from graph_text import parse
from saved_models import FIXTURES

SWISH = "swish: Mul(x, Sigmoid(x)) => {};"


def reported(folder, command, source, *flags, status=0, name="report.json", **options):
    done = call(
        command,
        source,
        *(() if command == "verify" else ("-o", folder / "out.onnx")),
        *flags,
        "--report",
        folder / name,
        **options,
    )
    assert done.returncode == status, done.stderr
    return json.loads((folder / name).read_text()) if name.endswith(".json") else folder / name


def changes(report):
    return {change["name"]: change for change in report["changes"]}


def rules(folder, text):
    (folder / "my.rules").write_text(text)
    return "--rules", folder / "my.rules"


def saved(folder, text, **weights):
    onnx.save(parse(text, **weights), folder / "in.onnx")
    return folder / "in.onnx"


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data.replace("\xa0", " ")


def opened(path):
    """The page as Chromium has built it, and its screenshot. The browser is kept off the network."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("opening the report needs Chromium on PATH: apt install chromium")
    offline = [
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]
    shot = path.with_suffix(".png")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--no-first-run",
        f"--user-data-dir={path.parent / 'profile'}",
    ]
    output = ["--dump-dom", f"--screenshot={shot}", "--window-size=1200,2400"]
    done = subprocess.run(
        [browser, *flags, *offline, *output, path.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return Page(done.stdout), np.asarray(Image.open(shot).convert("RGB"))


def test_export(tmp_path):
    source = FIXTURES / "core_attention_pt2" / "model.pt2"
    report = reported(tmp_path, "export", source, "--verify")
    graph = onnx.load(tmp_path / "out.onnx").graph
    assert (report["command"], report["status"], report["error"], report["remaining"]) == ("export", 0, None, [])
    assert (report["before"]["path"], report["after"]["path"]) == (str(source), str(tmp_path / "out.onnx"))
    assert report["after"]["nodes"] == len(graph.node) and not report["after"]["placeholders"]
    assert [line.split(":")[0] for line in report["after"]["inputs"]] == [value.name for value in graph.input]
    name = "aten::scaled_dot_product_attention"
    attention = changes(report)[name]
    assert attention["count"] == report["before"]["operators"][name] and attention["stage"] == "lower"
    assert name in attention["example"]["before"] and "Softmax" in attention["example"]["after"]
    assert report["verification"]["outcome"] == "same"
    assert [stage["name"] for stage in report["stages"]] == [
        "read",
        "bind_inputs",
        "lower",
        "legalize",
        "simplify",
        "validate",
        "verify",
        "write",
    ]


@pytest.mark.parametrize(
    "model", ["core_sdxl_pt2/model.pt2", "core_index_put_pt2_t213/model.pt2", "op_script_loop/model.onnx"]
)
def test_a_report_does_not_change_the_model(tmp_path, model):
    command = "fix" if model.endswith(".onnx") else "export"
    assert any(change["example"] for change in reported(tmp_path, command, FIXTURES / model)["changes"])
    call(command, FIXTURES / model, "-o", tmp_path / "plain.onnx")
    assert (tmp_path / "out.onnx").read_bytes() == (tmp_path / "plain.onnx").read_bytes()


def test_example_of_a_rule_is_what_it_replaced(tmp_path):
    source = saved(tmp_path, "(float[N] x) => (float[N] y) { a = Abs(x) s = Sigmoid(a) m = Mul(a, s) y = Neg(m) }")
    change = changes(reported(tmp_path, "rewrite", source, *rules(tmp_path, SWISH.format("my::Swish(x)"))))["swish"]
    before, after = change["example"].values()
    assert change["count"] == 1 and "Sigmoid(a)" in before and "Mul(a, s)" in before and "my::Swish(a)" in after
    assert not any(op in before + after for op in ("Abs", "Neg"))


@pytest.mark.parametrize(
    ("repair", "text", "added"),
    [
        ("mixed_dtypes", "(float[2] x, int64[2] i) => (float[2] y) { y = Add(i, x) }", "y: float32[2] = Add(%0, x)"),
        ("operand_dtype", "(float[6] x, int32[2] s) => (float[?,?] y) { y = Reshape(x, s) }", "Cast(s"),
        (
            "removed_operator",
            "(float[2,2] x) => (float[4,4] y) { s = Constant<value = float[2] {2,2}>() y = Upsample(x, s) }",
            "Resize(",
        ),
        ("opset_mismatch", "(float[2] x) => (float[1,2] y) { y = Unsqueeze<axes = [0]>(x) }", "Unsqueeze(x, [0])"),
    ],
)
def test_example_of_a_repair(tmp_path, repair, text, added):
    report = reported(tmp_path, "fix", saved(tmp_path, text))
    example = changes(report)[repair]["example"]
    assert added in example["after"] and added not in example["before"]
    assert repair in [fault["name"] for fault in report["faults"]]


def test_what_remains(tmp_path):
    source = FIXTURES / "op_custom_symbolic" / "model.onnx"
    report = reported(tmp_path, "fix", source, status=1)
    [left] = [each for each in report["remaining"] if each["reason"]]
    assert (left["operator"], left["reason"]) == ("com.example::Gate", "no rule lowers it")
    assert report["status"] == 1 and "Gate" in report["error"] and report["after"] is None
    assert not (tmp_path / "out.onnx").exists()
    kept = reported(tmp_path, "fix", source, "--keep-placeholders")
    assert kept["remaining"] == report["remaining"] and kept["after"]["placeholders"] == ["com.example::Gate"]
    text = Page(reported(tmp_path, "fix", source, status=1, name="report.html").read_text()).text
    assert "Failed" in text and "What remains" in text and left["rule_to_start_from"] in text


def test_faults_that_remain(tmp_path):
    report = reported(tmp_path, "fix", saved(tmp_path, "(float[2] x) => (float[2] y) { y = Add(x, lost) }"), status=1)
    assert [fault["name"] for fault in report["faults"] if not fault["mendable"]] == ["dangling_input"]


def test_mismatch(tmp_path):
    source = saved(tmp_path, "(float[N] x) => (float[N] y) { s = Sigmoid(x) m = Mul(x, s) y = Neg(m) }")
    wrong = rules(tmp_path, SWISH.format("HardSwish(x)"))
    report = reported(tmp_path, "rewrite", source, *wrong, "--verify", status=1)
    mismatch = report["verification"]["mismatch"]
    assert mismatch["value"] == "m" and mismatch["user_rules"][0].startswith("swish (")
    assert report["after"]["path"] is None and "swish" in changes(report)
    call("rewrite", source, "-o", tmp_path / "wrong.onnx", *wrong)
    report = reported(tmp_path, "verify", source, tmp_path / "wrong.onnx", status=1)
    assert (report["status"], report["verification"]["outcome"]) == (1, "different")


def test_edit(tmp_path):
    source = saved(tmp_path, "(float[N] x) => (float[N] y) { y = Neg(x) }")
    report = reported(tmp_path, "edit", source, "--rename", "x", "image", "--verify")
    assert (report["before"]["inputs"], report["after"]["inputs"]) == (["x: float32[N]"], ["image: float32[N]"])
    assert report["verification"]["outcome"] == "same" and [each["stage"] for each in report["changes"]] == ["edit"]
    changed = reported(tmp_path, "edit", source, "--remove-node", "y", "--verify")
    assert (changed["status"], changed["verification"]["outcome"]) == (0, "not_verified")
    assert changed["after"]["path"] == str(tmp_path / "out.onnx")


def test_unreadable_model(tmp_path):
    report = reported(tmp_path, "simplify", tmp_path / "absent.onnx", status=3)
    assert report["status"] == 3 and "absent.onnx" in report["error"] and report["before"] is None
    assert "absent.onnx" in reported(tmp_path, "infer", tmp_path / "absent.onnx", status=3, name="r.html").read_text()


@pytest.mark.parametrize(("path", "status"), [("report.txt", 2), ("absent/report.json", 3), ("model.json", 2)])
def test_bad_report_path_stops_the_command(tmp_path, path, status):
    model = (FIXTURES / "op_deg2rad" / "model.onnx").read_bytes()
    (tmp_path / "model.json").write_bytes(model)
    done = call("fix", "model.json", "-o", "out.onnx", "--report", path, cwd=tmp_path)
    assert done.returncode == status and path in done.stderr
    assert os.listdir(tmp_path) == ["model.json"] and (tmp_path / "model.json").read_bytes() == model


def test_page_without_graphviz(tmp_path):
    absent = {"SUTURE_DOT": str(tmp_path / "absent")}
    path = reported(tmp_path, "fix", FIXTURES / "op_deg2rad" / "model.onnx", name="report.html", env=absent)
    page = Page(path.read_text())
    assert "svg" not in page.tags and "install graphviz" in page.text
    assert "= aten::deg2rad(" in page.text and "= Mul(" in page.text


def test_page_in_a_browser(tmp_path):
    source = awkward.save(tmp_path / "<i>in.onnx", "<b>Gate", "my")
    path = reported(tmp_path, "fix", source, "--keep-placeholders", name="kept.html")
    assert "my::<b>Gate" in Page(path.read_text()).text

    swish = rules(tmp_path, SWISH.format("Div(x, Add(Exp(Neg(x)), 1.0))"))
    page, picture = opened(reported(tmp_path, "rewrite", awkward.save(source), *swish, "--verify", name="report.html"))
    assert page.tags.count("svg") == 2 and "Verified" in page.text and "Sigmoid" in page.text
    for name in (*awkward.NAMES[:1], *awkward.NAMES[2:4], "<i>in.onnx", r"raw\x9b\xff"):
        assert name in page.text
    assert not {"script", "img", "i", "link", "a"} & set(page.tags) and not {"src", "href", "onerror"} & page.attributes
    # The blue of the drawings' inputs and outputs, and the green of the verdict.
    for colour in [(0xDB, 0xEA, 0xFE), (0x15, 0x80, 0x3D)]:
        assert (picture == colour).all(axis=-1).sum() > 100
