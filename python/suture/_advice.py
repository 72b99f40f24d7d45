"""The library's messages advise the program's flags. In Python, they advise keyword arguments."""

import re

_REWORDINGS = {
    r"Pass --input ('.*'), with your sizes, to .*": r"Pass \1, with your sizes, to `set_inputs`, or in inputs=.",
    r"--(assume|skip) ([\w-]+)": r'\1=["\2"]',
    r"--target onnxruntime": 'target="onnxruntime"',
    r"--opset (\d+)": r"opset=\1",
    r"--ir-version (\d+)": r"ir_version=\1",
    r"--keep-placeholders": "keep_placeholders=True",
    r"--assume-opset": "assume_opset=",
    r"--data FILE\.npz": "data=",
    r"(?<=with )--data(?=\.)|--data(?= must name)": "data_path=",
    r"--(rules|runner|atol|rtol|opset)(?![\w-])": r"\1=",
    r"--runner-timeout": "runner_timeout=",
}
# What stands in backquotes is a name in the model, or a whole command.
_QUOTED = re.compile(r"(`[^`\n]*--[^`\n]*`)")


def in_terms_of_python(message: str) -> str:
    parts = _QUOTED.split(message)
    for flag, keyword in _REWORDINGS.items():
        parts[::2] = [re.sub(rf"(?<!\S)(?:{flag})", keyword, part) for part in parts[::2]]
    return "".join(parts)
