"""Runs the examples of a page of the docs, in a folder that has the fixtures."""

import os
import re
import subprocess
import sys
from pathlib import Path

import judge
from judge import ROOT


def fenced(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return fenced(page.read_text(), language)


def script_under(page, heading):
    """The Python blocks of one section, as a script."""
    section = page.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return "\n".join(fenced(section, "python"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """What a link may name after `#`: each heading, as GitHub spells it."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def environment_in(folder):
    if not (folder / "fixtures").exists():
        (folder / "fixtures").symlink_to(ROOT / "fixtures")
    return os.environ | {
        "PATH": f"{Path(judge.program()).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
    }


def run_commands(page, folder):
    """The lines run in order. One that ends in `# exits N` must do so, and a quotation may span lines."""
    environment = environment_in(folder)
    text = "".join(blocks(page, "sh")).replace("\\\n", "")
    for line in re.findall(r"""(?:[^\n'"#]|'[^']*'|"[^"]*"|#.*)+""", text):
        if bench := re.match(r"\./dev bench ?(\w*)", line):
            # The long measures are run in slices by tests of their own.
            assert (ROOT / "bench" / f"{bench[1] or 'speed'}.py").exists(), line
        # `./dev bench install` runs the one that installs.
        elif not line.startswith(("./dev test", "pip install")):
            command = line.replace("./dev run", "suture")
            done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
            expected = re.search(r"# exits (\d)$", line)
            assert done.returncode == (int(expected[1]) if expected else 0), f"{line}\n{done.stderr}"


def run_python(page, folder):
    """The blocks make one script. It is a file, since TorchScript and tracebacks need its source."""
    if script := "\n".join(blocks(page, "python")):
        (folder / "page.py").write_text(script)
        done = subprocess.run(
            [sys.executable, "page.py"], cwd=folder, env=environment_in(folder), capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
