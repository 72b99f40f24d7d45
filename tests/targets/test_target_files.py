"""The format of target files, and how a name finds one."""

import re

import pytest

import judge
from judge import ROOT

BUILT_IN = ROOT / "passes" / "targets"


def shown(target):
    return judge.suture("targets", target).stdout.splitlines()[1]


def mistake(target):
    with pytest.raises(judge.Fault) as refusal:
        shown(target)
    assert refusal.value.kind == "refused"
    return refusal.value.said


@pytest.mark.parametrize("path", sorted(BUILT_IN.glob("*.target")), ids=lambda path: path.stem)
def test_a_built_in_target_passes_the_checks_of_a_users_file(path):
    assert shown(path).split()[1:] == shown(path.stem).split()[1:]


def test_every_file_is_listed_and_says_whether_it_was_run():
    rows = {line.split()[0]: line for line in judge.suture("targets").stdout.splitlines()[1:]}
    assert set(rows) == {path.stem for path in BUILT_IN.glob("*.target")}
    assert {name for name, row in rows.items() if "not run" in row} == {"coreml", "rknn", "tensorrt", "webgpu"}


@pytest.mark.parametrize(
    ("asked", "found"),
    [("", "@1.26"), ("@1.15", "@1.15"), ("@1.16", "@1.15"), ("@1.19.2", "@1.18"), ("@1.100", "@1.26")],
)
def test_a_version_gets_the_newest_file_that_is_not_newer(asked, found):
    assert shown("onnxruntime" + asked).split()[0] == "onnxruntime" + found


@pytest.mark.parametrize("name", ["onnxruntime@1.14", "onnxruntime@1", "onnxruntime@", "onnxruntime@new"])
def test_a_version_without_a_file_is_refused(name):
    assert "Choose from onnxruntime@1.15, " in mistake(name)


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("opencv@5.1.0", "opencv@5"),
        ("opencv@4.14.0.94", "opencv@4"),
        ("opencv@4.15.0-dev", "opencv@4"),
        ("openvino@2026.5.1-100-abc-releases/2026/5", "openvino"),
        ("onnxruntime@1.23.0.dev20250101", "onnxruntime@1.22"),
    ],
)
def test_a_version_may_be_given_as_its_package_prints_it(asked, found):
    assert shown(asked).split()[0] == found


@pytest.mark.parametrize("target", ["mnn", "opencv@4", "opencv@5", "openvino", "qnn", "rknn", "tensorrt", "tract"])
def test_a_target_holds_from_the_release_that_it_describes(target):
    name = target.partition("@")[0]
    major, minor = re.findall(r"(\d+)\.(\d+)", shown(target))[-1]
    assert shown(f"{name}@{major}.{minor}.0") == shown(target)
    assert f"`{target}`, which holds from {major}.{minor} on" in mistake(f"{name}@{major}.{int(minor) - 1}.9")


def test_a_mistyped_name():
    assert "did you mean `onnxruntime`?" in mistake("onnxruntme")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("operator Relu", "2:14: expected `;`"),
        (
            "operater Relu;",
            "2:1: expected a statement such as `operator`, but found `operater`; did you mean `operator`?",
        ),
        ("operator Relu, Sigmod;", "2:16: ONNX has no operator `Sigmod`; did you mean `Sigmoid`?"),
        ("operator Relu T1=[float32];", "2:15: Relu has no type variable `T1`"),
        ("operator Relu dtypes=[real];", "2:23: expected a dtype"),
        ("operator Relu dtypes=[];", "2:23: expected a dtype"),
        ("limit Resize mod=[1];", "2:14: Resize has no attribute `mod`; did you mean `mode`?"),
        ("limit Resize mode=[nearest];", "2:20: expected text in quotes"),
        ("limit Conv strides=[1, 1];", "2:21: expected `[`"),
        ("limit Pad constant=[pad];", "2:21: Pad has no input `pad`; did you mean `pads`?"),
        ("opsets 17 to 13;", "2:14: expected a number from 17"),
        ("opsets 11 to 13; preferred_opset 17;", "2:34: expected a number from 11 to 13"),
        ("refuses Relu(x);", "2:9: expected a reason in quotes"),
        ('refuses "no": Rellu(x, ...);', "2:15: ONNX has no operator `Rellu`"),
        ('refuses "no": Relu(x) => y;', "2:26: the pattern does not define `y`"),
        ('refuses "no": Relu(x), Tanh(x);', "2:24: the pattern of a target has one root"),
        ("rule Relu(x);", "2:13: expected `=>`"),
        ('extends "openvinno";', "2:9: there is no target `openvinno`"),
        ('extends "absent.target";', "2:9: cannot"),
        ('extends "my.target";', "2:9: target files extend each other without end"),
    ],
)
def test_a_mistake_has_its_line_and_column(text, message, tmp_path):
    (tmp_path / "my.target").write_text(f"version 1;\n{text}\n")
    assert f"my.target:{message}" in mistake(tmp_path / "my.target")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected `version 1;`"),
        ("operator Relu;", "my.target:1:1: expected `version 1;`"),
        ("version 2; new_statement;", "my.target:1:9: this suture reads target files of version 1"),
        ("version 1;", "has no operators"),
    ],
)
def test_what_a_file_must_have(text, message, tmp_path):
    (tmp_path / "my.target").write_text(text)
    assert message in mistake(tmp_path / "my.target")


def test_a_mistake_in_an_extended_file_is_placed_there(tmp_path):
    (tmp_path / "base.target").write_text("version 1;\n\nmax_rank many;")
    (tmp_path / "my.target").write_text('version 1; extends "base.target";')
    assert "base.target:3:10: expected a whole number" in mistake(tmp_path / "my.target")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding, tmp_path):
    text = 'version 1;\r\ndescription "Büro";\r\nopsets 11 to 13;\r\noperator Relu;'
    (tmp_path / "my.target").write_bytes(text.encode(encoding))
    assert shown(tmp_path / "my.target").split()[1:] == ["13", "dynamic", "not", "run", "Büro"]


def test_an_extension_in_capitals(tmp_path):
    (tmp_path / "BASE.TARGET").write_text("version 1; opsets 11 to 13; operator Relu;")
    (tmp_path / "my.target").write_text('version 1; extends "BASE.TARGET";')
    assert shown(tmp_path / "my.target").split()[1] == "13"
