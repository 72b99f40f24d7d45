"""Tries one capture strategy after another, until one produces a model that verifies."""

import itertools
import json
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import suture
from suture._export.capture import Capture, NotApplicableError
from suture._export.diagnostics import MismatchError, cause_of, in_brief
from suture._export.frozen import Freeze
from suture._export.guards import Guard
from suture._export.history import History, differs_at_large_values, seeds_itself
from suture._export.interface import Interface
from suture._export.progress import Progress
from suture._export.source import line_that_raised
from suture._export.state import in_onnx_export
from suture._export.subject import Sample
from suture._export.symbolic import EXPORT_CODE
from suture._export.symbols import Axis
from suture._export.verification import Samples, Verdict, Verifier

_RUNNABLE = ("", "ai.onnx.ml", "com.microsoft")
_DIFFERS_AT_LARGE_VALUES = (
    "for large values its results are not the model's, which runs other code when it is captured. Look for "
    "a test of torch.jit.is_tracing(), torch.compiler.is_compiling() or torch.onnx.is_in_onnx_export(), "
    "or an `except`. If your inputs are never much larger than the example's, pass verify=False."
)


@dataclass(frozen=True)
class Strategy:
    # The value of `capture=` that chooses it.
    kind: str
    label: str
    run: Callable[[Sequence[torch.Tensor]], Capture]
    follows_sizes: bool = False


@dataclass
class Attempt:
    strategy: Strategy
    failure: str = ""
    error: Exception | None = None
    model: suture.Model | None = None
    verdict: Verdict | None = None
    freezes: list[Freeze] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass
class Search:
    interface: Interface
    samples: Samples
    verifier: Verifier | None
    options: Mapping[str, Any]
    history: History
    # Whether the code for ONNX export, which the captures run, gives other results than the model.
    has_export_code: bool
    progress: Progress
    attempts: list[Attempt] = field(default_factory=list)

    def run(self, strategies: Sequence[Strategy]) -> Attempt | None:
        with self.progress.stage("choosing sizes"):
            start = self.samples.widened(self.interface.subject.example)
        for strategy in strategies:
            for attempt in self._attempts(strategy, start):
                if not attempt.failure:
                    return attempt
                if self._is_right_where_it_runs(attempt) and self._fails_only_for_misfits(attempt):
                    return _with_failure_as_warning(attempt)
                self.attempts.append(attempt)
                start_of_line = f"gave up {strategy.label}: "
                self.progress.say(start_of_line + in_brief(attempt.failure), start_of_line + attempt.failure)
        if best := next(filter(self._is_right_where_it_runs, self.attempts), None):
            self.progress.say(f"went back to {best.strategy.label}, since no other capture is better")
            return _with_failure_as_warning(best)
        return None

    def infer_sizes(self, file: Path) -> list[Any]:
        return self.interface.infer_sizes(file, self._fixed_by_model(), self.options)

    def error(self) -> suture.Error:
        """The error to raise when every attempt has failed."""
        firsts = [next(attempts) for _, attempts in itertools.groupby(self.attempts, lambda attempt: attempt.strategy)]
        reasons: dict[str, list[str]] = {}
        for attempt in firsts:
            reasons.setdefault(attempt.failure, []).append(attempt.strategy.label)
        listed = "".join(
            f"\n  {', '.join(labels)}: {textwrap.indent(reason, '    ').strip()}" for reason, labels in reasons.items()
        )
        if steps := self._next_steps(firsts):
            return MismatchError(
                f"the ONNX model would not match the PyTorch model, so nothing was written.{listed}\n{steps}"
            )
        errors = [attempt.error for attempt in self.attempts if attempt.error]
        report = next((each.report for each in errors if isinstance(each, suture.Error)), None)
        error = suture.ModelError(f"the model could not be exported, and nothing was written.{listed}", report)
        # Where nothing was captured, PyTorch's first traceback leads to the line of the model.
        error.__cause__ = errors[0] if errors and report is None else None
        return error

    def _next_steps(self, attempts: Sequence[Attempt]) -> str:
        """Empty if no capture could be made and converted."""
        if self.has_export_code and any(attempt.model for attempt in attempts):
            return (
                "The model gives other results where torch.onnx.is_in_onnx_export() is true. To export those, pass "
                f'assume=["{EXPORT_CODE}"].'
            )
        steps = ""
        if frozen := [attempt for attempt in attempts if attempt.freezes]:
            # The plain trace, if there is one, has every frozen line.
            fullest = max(reversed(frozen), key=lambda attempt: attempt.strategy.follows_sizes)
            names = list(dict.fromkeys(each.line.name for each in fullest.freezes))
            steps += (
                "Keep values and branches in tensors (torch.where, torch.cond, torch.while_loop), script the function, "
                "or narrow the dynamic axes with Dim(min=, max=). If these lines read the same for all of your inputs "
                f"as for the example, pass assume={json.dumps(names)}. "
            )
        if any(attempt.verdict and attempt.verdict.faults for attempt in attempts):
            steps += "Check your rules. If a difference in the numbers is acceptable, pass rtol and atol."
        return steps.strip()

    def _attempts(self, strategy: Strategy, start: Sample) -> Iterator[Attempt]:
        """Captures again at a size that failed, since the other side of `if h % 8: pad(x)` is right for every size."""
        try:
            yield (first := self._attempt(strategy, start))
            if first.verdict and first.verdict.faults and strategy.follows_sizes:
                other = first.verdict.faults[0].sample
                other = self.samples.widened(other) if strategy.kind == "export" else other
                if other.shapes != start.shapes:
                    self.progress.say(f"capturing again with {strategy.label}, at the sizes that failed")
                    yield self._attempt(strategy, other)
        except NotApplicableError:
            self.progress.say_among_stages(f"{strategy.label} does not apply")

    def _attempt(self, strategy: Strategy, start: Sample) -> Attempt:
        try:
            with self.progress.stage(f"capturing with {strategy.label}"), in_onnx_export(True):
                capture = strategy.run(start.tensors)
        except NotApplicableError:
            raise
        except Exception as error:
            line = line_that_raised(error)
            return Attempt(strategy, f"{cause_of(error)}\nat {line}" if line else cause_of(error), error)
        if frozen := [each for each in capture.freezes if not each.guard]:
            return Attempt(strategy, _described(frozen), freezes=capture.freezes)
        fixed = self._fixed_by_model() if capture.fixed is None else capture.fixed
        if lost := [axis for axis in sorted(fixed) if self._must_vary(axis, start)]:
            return Attempt(strategy, self._lost_axis(lost[0]))
        try:
            with self.progress.stage("converting"):
                model = self.interface.convert(capture, fixed, self.options)
        except suture.Error as error:
            return Attempt(strategy, _in_terms_of_export(str(error)), error)
        attempt = Attempt(strategy, model=model)
        if lost_state := self.history.lost_by([value.name for value in model.inputs], self.progress):
            return Attempt(strategy, lost_state)
        if fixed:
            attempt.warnings.append(f"The model fixes these, so they are not dynamic: {self._listed(fixed)}.")
        # Only a comparison can show that the other side of a branch agrees, so `verify=False` cannot spare it.
        if self.verifier or self._unchecked_freezes(capture, attempt, fixed):
            with self.progress.stage("verifying"):
                if self.verifier and differs_at_large_values(self.interface.subject, capture.run):
                    return Attempt(strategy, _DIFFERS_AT_LARGE_VALUES, model=model)
                self._verify(attempt, self.verifier or Verifier(self.samples), capture, fixed)
        if frozen := self._unchecked_freezes(capture, attempt, fixed):
            attempt.freezes = frozen
            attempt.failure = f"{attempt.failure}\n{_described(frozen)}".strip()
        elif self.has_export_code and not (attempt.verdict and attempt.verdict.compares_values):
            attempt.failure = "it has the code for ONNX export, and cannot be compared with the model"
        elif attempt.verdict and not attempt.verdict.compares_values and seeds_itself(self.interface.subject):
            attempt.failure = (
                "the model seeds its generator, and the ONNX model would draw other numbers on each run. Keep the "
                "numbers in a buffer, or pass them in."
            )
        if attempt.verdict and (unverified := self._unverified(attempt.verdict) - fixed):
            attempt.warnings.append(f"Not verified at any other size: {self._listed(unverified)}.")
        return attempt

    def _lost_axis(self, axis: Axis) -> str:
        symbols = self.samples.symbols
        failure = f"it fixes {symbols.describe(axis)}, though the model takes other sizes there"
        dynamic = {index for index, _ in symbols.by_axis}
        shapes = zip(symbols.names, symbols.example_shapes, strict=True)
        if static := [name for index, (name, shape) in enumerate(shapes) if shape and index not in dynamic]:
            failure += f". If a size of {' or '.join(static[:3])} depends on that axis, make it dynamic too"
        return failure

    def _verify(self, attempt: Attempt, verifier: Verifier, capture: Capture, fixed: set[Axis]) -> None:
        model = attempt.model
        assert model is not None
        if self.options["keep_placeholders"] and any(node.domain not in _RUNNABLE for node in model.walk()):
            attempt.warnings.append("Not verified: ONNX Runtime cannot run the placeholders.")
            return
        subject = self.interface.subject
        is_widened = torch.bfloat16 in subject.dtypes | {leaf.value.dtype for leaf in subject.example.outputs}
        if is_widened:
            model = self.interface.convert(capture, fixed, {**self.options, "dtype": "float32"})
            attempt.warnings.append(
                "ONNX Runtime has few bfloat16 kernels, so only a float32 copy of the model was verified."
            )
        for guard in capture.guards:
            self._sample_far_side(guard)
        # torch.export records no test of a size against 1.
        self.samples.first([dict.fromkeys(self.samples.symbols.example, 1)])
        attempt.verdict = verifier.verify(model, capture.guards, fixed, is_widened)
        attempt.warnings += attempt.verdict.warnings
        # ONNX Runtime refuses empty tensors in many places, which is no reason to look for another capture.
        if faults := [each for each in attempt.verdict.faults if not (each.is_error and self._is_emptied(each.sample))]:
            attempt.failure = min(faults, key=lambda fault: fault.is_error).text

    def _is_emptied(self, sample: Sample) -> bool:
        pairs = zip(sample.tensors, self.interface.subject.example.tensors, strict=True)
        return any(tensor.numel() == 0 < example.numel() for tensor, example in pairs)

    def _sample_far_side(self, guard: Guard) -> None:
        """The two sides of a branch often agree next to its limit, as those of `max(n // 16, 1)` do."""
        symbols = self.samples.symbols
        breaking = filter(self.samples.is_affordable, guard.breaking_sizes(symbols, symbols.example))
        if nearest := next(breaking, None):
            self.samples.first([nearest])
            grown = [name for name, size in nearest.items() if size > symbols.example[name]]
            far = (each for each in breaking if any(each[name] > 2 * nearest[name] for name in grown))
            self.samples.first(itertools.islice(far, 4))

    def _unchecked_freezes(self, capture: Capture, attempt: Attempt, fixed: set[Axis]) -> list[Freeze]:
        return [each for each in capture.freezes if each.guard and self._is_unchecked(each.guard, attempt, fixed)]

    def _is_unchecked(self, guard: Guard, attempt: Attempt, fixed: set[Axis]) -> bool:
        """Whether the other side of a branch on a size can be reached, and was not seen to give the model's results."""
        symbols, verdict = self.samples.symbols, attempt.verdict
        if set(guard.axes.values()) <= fixed or not guard.can_be_broken(symbols):
            return False
        if verdict and any(guard.is_broken_by(each.sample.shapes) and not each.is_error for each in verdict.faults):
            return True
        if verdict and verdict.compares_values:
            tried = [*verdict.passed, *(each.sample for each in verdict.faults)]
            if not all(each.is_error for each in verdict.faults) or any(
                guard.is_broken_by(each.shapes) for each in tried
            ):
                return False
        breaking = list(itertools.islice(guard.breaking_sizes(symbols, symbols.example), 8))
        affordable = list(filter(self.samples.is_affordable, breaking))
        return not affordable or self.samples.first(affordable) is not None

    def _fixed_by_model(self) -> set[Axis]:
        return {axis for axis in self.samples.symbols.by_axis if not self.samples.varies(axis)}

    def _must_vary(self, axis: Axis, start: Sample) -> bool:
        may_be_fixed = self.samples.symbols.by_axis[axis].request.may_be_fixed
        return self.samples.has_varied(axis, [start]) or (not may_be_fixed and self.samples.varies(axis))

    def _unverified(self, verdict: Verdict) -> set[Axis]:
        return {axis for axis in self.samples.symbols.by_axis if not self.samples.has_varied(axis, verdict.passed)}

    def _is_right_where_it_runs(self, attempt: Attempt) -> bool:
        """Whether the model stops with an error at some sizes, and is right at other sizes of every axis."""
        verdict, example = attempt.verdict, self.interface.subject.example
        return bool(
            verdict
            and verdict.faults
            and not attempt.freezes
            # Any other failure is a reason to refuse.
            and any(fault.text == attempt.failure for fault in verdict.faults)
            and all(fault.is_error for fault in verdict.faults)
            and any(sample is example for sample in verdict.passed)
            and not any(map(self.samples.varies, self._unverified(verdict)))
            and all(fault.sample.shapes != example.shapes for fault in verdict.faults)
        )

    def _fails_only_for_misfits(self, attempt: Attempt) -> bool:
        """Transformers pads or broadcasts a mask that does not fit the tokens, but no caller passes such a mask."""
        samples = [fault.sample for fault in attempt.verdict.faults] if attempt.verdict else []
        return all(self.samples.symbols.misfits_tokens(each.shapes) or self._is_emptied(each) for each in samples)

    def _listed(self, axes: set[Axis]) -> str:
        return ", ".join(map(self.samples.symbols.describe, sorted(axes)))


def _with_failure_as_warning(attempt: Attempt) -> Attempt:
    attempt.warnings.append(f"The ONNX model does not take every size that PyTorch takes: {attempt.failure}")
    return attempt


def _described(freezes: Sequence[Freeze]) -> str:
    return "\n".join(dict.fromkeys(map(str, freezes)))


def _in_terms_of_export(message: str) -> str:
    message = re.sub(r"Pass '.*', with your sizes, .*", "Leave out dynamic_axes and dynamic_shapes.", message)
    message = message.replace("Put rules for them in a file and pass it with rules=", "Pass rules for them in rules=")
    return message.replace(" opset=", " opset_version=")
