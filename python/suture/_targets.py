"""The runtimes that `target=` can name."""

from dataclasses import dataclass

from suture import _core


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    was_run: bool
    """Whether models were run in it. If not, the target follows its maker's documentation."""
    fixed_sizes: bool
    opset: int
    """The one that `export` writes for it, unless told."""


def targets() -> list[Target]:
    """The built-in targets. `target=` takes the name of one, or the path of a target file."""
    return [Target(each.name, each.description, each.was_run, each.fixed_sizes, each.opset) for each in _core.targets()]
