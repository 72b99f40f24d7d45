"""What the commands return: plain data, which outlives the model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from suture import _core
from suture._advice import in_terms_of_python


@dataclass(frozen=True)
class Fault:
    """Something wrong with a model. `name` is its kind and its repair's, and `mendable` whether `fix` repairs it."""

    name: str
    place: str
    message: str
    mendable: bool

    def __str__(self) -> str:
        return f"{self.name}: {self.place}: {self.message}"


@dataclass
class Report:
    """What a command did."""

    changes: dict[str, int] = field(default_factory=dict)
    """How often each operator was lowered, and each rule or repair applied."""
    notes: list[str] = field(default_factory=list)
    """What was assumed or dropped on the way."""
    faults: list[Fault] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    """Of the resulting model, as `x: float32[batch,3]`."""
    outputs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RuleMatch:
    """Where in the model a rule applies."""

    rule: str
    place: str


@dataclass(frozen=True)
class RuleMiss:
    """Where in the model a rule that changed nothing came nearest to it, and why it did not apply."""

    rule: str
    source: str
    place: str
    reason: str


@dataclass
class RewriteReport(Report):
    matches: list[RuleMatch] = field(default_factory=list)
    """Filled by `dry_run`."""
    misses: list[RuleMiss] = field(default_factory=list)
    """Filled by `explain`."""


@dataclass(frozen=True)
class Mismatch:
    """Where two models diverge: the first value that differs, and what lies between it and the last ones that agree."""

    value: str
    operators: list[str]
    lines: list[str]
    """Of the PyTorch code, as `model.py:12`."""
    built_in_rules: list[str]
    user_rules: list[str]
    runtime: str = ""
    """The target's runtime, if the model is right in ONNX Runtime. The other fields then describe what fails in it."""


@dataclass(frozen=True)
class Similarity:
    """How close one output is to the original's. A figure that does not apply to it is None."""

    cosine: float | None
    relative_error: float | None
    top1: float | None
    divergence: float | None


@dataclass(frozen=True)
class Verification:
    """Whether two models gave the same results. It is true only if they did."""

    outcome: Literal["same", "different", "not_verified"]
    summary: str
    gaps: list[str]
    """What the runs did not cover."""
    mismatch: Mismatch | None = None
    similarity: dict[str, Similarity] = field(default_factory=dict)
    """Of each output, in a lossy comparison."""
    layer_costs: dict[str, float] = field(default_factory=dict)
    """The relative error that each layer adds, in a lossy comparison. The highest comes first."""

    def __bool__(self) -> bool:
        return self.outcome == "same"


@dataclass(frozen=True)
class Difference:
    """How the structure of two models differs, in the terms of `suture diff --json`. It is true if they differ."""

    same: bool
    interface: list[dict[str, Any]]
    operators: list[dict[str, Any]]
    regions: list[dict[str, Any]]
    weights: list[dict[str, Any]]
    notes: list[str]

    def __bool__(self) -> bool:
        return not self.same


def report_of(native: _core.Report) -> Report:
    faults = [Fault(each.name, each.place, in_terms_of_python(each.message), each.mendable) for each in native.faults]
    return Report(native.changes, [*map(in_terms_of_python, native.notes)], faults, native.inputs, native.outputs)


def rewrite_report_of(native: _core.RewriteReport) -> RewriteReport:
    return RewriteReport(
        **vars(report_of(native)),
        matches=[RuleMatch(each.rule, each.place) for each in native.matches],
        misses=[RuleMiss(each.rule, each.source, each.place, each.reason) for each in native.misses],
    )


def verification_of(native: _core.Verification) -> Verification:
    at = native.mismatch
    mismatch = (
        None if at is None else Mismatch(at.value, at.operators, at.lines, at.built_in_rules, at.user_rules, at.runtime)
    )
    return Verification(
        ("same", "different", "not_verified")[native.outcome],
        in_terms_of_python(native.summary),
        native.gaps,
        mismatch,
        {
            each.output: Similarity(each.cosine, each.relative_error, each.top1, each.divergence)
            for each in native.similarity
        },
        {each.node: each.relative_error for each in native.layer_costs},
    )
