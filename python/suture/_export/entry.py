"""`export` itself: it reads its arguments, runs the search, and reports."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from warnings import warn

import torch

from suture import UsageError, _core
from suture._export import options, programs
from suture._export.capture import Capturer
from suture._export.dependence import Source
from suture._export.diagnostics import ExportWarning, MismatchError, silenced
from suture._export.history import STATELESS, History, counters_as_buffers
from suture._export.interface import Interface, report_of, take_weights_as_inputs
from suture._export.names import name_outputs
from suture._export.progress import Progress
from suture._export.requests import from_dynamic_axes, from_dynamic_shapes
from suture._export.result import Destination, Exported
from suture._export.search import Attempt, Search, Strategy
from suture._export.state import in_mode, in_onnx_export, is_subclass
from suture._export.subject import Subject, unwrapped
from suture._export.symbolic import EXPORT_CODE, check_export_code, symbolic_nodes_recorded, unused_symbolics
from suture._export.verification import Samples, Verifier
from suture._model import listed
from suture._paths import native_path
from suture._rules import native_rules


def export(
    model: Any,
    args: Any = (),
    f: Destination | None = None,
    export_params: bool = True,
    verbose: bool | None = None,
    training: Any = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    operator_export_type: Any = None,
    opset_version: int | None = None,
    do_constant_folding: bool = True,
    dynamic_axes: Mapping[str, Any] | None = None,
    keep_initializers_as_inputs: bool | None = None,
    custom_opsets: Mapping[str, int] | None = None,
    export_modules_as_functions: Any = False,
    autograd_inlining: bool | None = True,
    dynamo: bool | None = None,
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    target: str | os.PathLike[str] | None = None,
    external_data: bool | None = None,
    use_external_data_format: bool | None = None,
    optimize: bool = True,
    verify: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    runner: str | os.PathLike[str] | None = None,
    capture: str | None = None,
    rules: Any = (),
    keep_placeholders: bool = False,
    assume: Iterable[str] | str | None = (),
    **others: Any,
) -> Exported:
    """Exports an nn.Module, a ScriptModule or an ExportedProgram to ONNX. Takes the arguments of `torch.onnx.export`.

    The model is captured with `torch.export`, or else by scripting or tracing; `capture` may ask for one of "export",
    "script" and "trace". `rules` are your own lowerings, and `target` is the runtime that the result is for.
    Unless `verify` is false, the result is compared with the live model, at other sizes of the dynamic axes too, within
    `rtol` and `atol`. The program `runner` runs it if there is one, and else the target's runtime if that is installed.

    Raises MismatchError if no capture gives the model's results, and ModelError if none can be converted; nothing is
    written then. The message names what may be stated in `assume`, such as a line whose value is fixed. What is not
    as it was asked for, or was not verified, is an ExportWarning. Unless `verbose` is False, stderr is told why each
    capture was given up, and on a terminal the time of each stage.
    """
    warnings: list[str] = []
    options.check_destination(f)
    options.check_others({**others, "export_modules_as_functions": export_modules_as_functions}, warnings)
    assumed = set(listed(assume or ()))
    conversion: dict[str, Any] = {
        "target": target,
        "opset": options.opset(opset_version, target, warnings),
        "simplify": bool(optimize and do_constant_folding and export_params and not keep_initializers_as_inputs),
        "rules": list(rules) if isinstance(rules, Iterator) else rules or (),
        "keep_placeholders": keep_placeholders,
        # A live model is captured in the mode that it is to be exported in. Only a program leaves that open.
        "assume": assumed if isinstance(model, torch.export.ExportedProgram) else assumed | {"training"},
    }
    checking = _core.VerifyOptions()
    checking.rtol, checking.atol = rtol, atol
    if verify:
        checking.target, checking.runner = native_path(target or ""), native_path(runner or "")
    native_rules(conversion["rules"])  # A mistake in them is raised before the model is captured.
    given_inputs, given_outputs = options.names(input_names, "input_names"), options.names(output_names, "output_names")

    progress = Progress(verbose)
    attempts: list[Attempt] = []
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="suture-")))
        stack.enter_context(silenced())
        stack.enter_context(in_onnx_export(EXPORT_CODE in assumed))
        program = model if isinstance(model, torch.export.ExportedProgram) else None
        module = torch.nn.Module().eval() if program else unwrapped(model)[1]
        mode = options.training_mode(training)
        stack.enter_context(in_mode(module, mode))
        is_training = mode is not False and any(getattr(each, "training", False) for each in module.modules())

        read_program = functools.partial(programs.subject_of, for_inference="inference" in assumed)
        read = read_program if program else Subject.from_example
        with progress.stage("running the example"):
            try:
                subject = read(model, args, kwargs or {}, given_inputs, warnings)
            except UsageError:
                # The model may run here only through its code for ONNX export, as when the rest needs a CUDA kernel.
                stack.enter_context(in_onnx_export(True))
                subject = read(model, args, kwargs or {}, given_inputs, warnings)
            history = History(subject)
            if STATELESS not in assumed:
                history = History(subject := stack.enter_context(counters_as_buffers(subject)))
                if lost := history.lost_by_any_graph():
                    raise MismatchError(f"{lost} Nothing was written.")
            with symbolic_nodes_recorded() as symbolic_nodes:
                has_export_code = check_export_code(subject, conversion["opset"], assumed, warnings)
        if verify and symbolic_nodes:
            verify = False
            names = ", ".join(sorted(symbolic_nodes))
            warnings.append(f"Not verified: in PyTorch, torch.onnx.ops.symbolic gives only zeros for {names}.")
        if hasattr(dynamic_shapes, "dynamic_shapes"):
            dynamic_shapes = dynamic_shapes.dynamic_shapes(model, *subject.call.with_leaves({}))

        def searched(subject: Subject) -> tuple[Search, Attempt | None]:
            interface = _interface(subject, program, given_outputs, dynamic_axes, dynamic_shapes, warnings)
            samples = Samples(subject, interface.symbols, checking)
            verifier = Verifier(samples) if verify else None
            search = Search(interface, samples, verifier, conversion, history, has_export_code, progress)
            capturer = Capturer(subject, interface.symbols, assumed, folder, search.infer_sizes)
            if any(map(options.is_line, assumed)):
                capturer.keep_to_assumed_lines()
            found = search.run(_strategies(model, capturer, capture, is_training, subject))
            attempts.extend(search.attempts)
            return search, found

        search, found = searched(subject)
        if found is None and subject.numbers and not program:
            names = ", ".join(each.name for each in subject.numbers)
            progress.say(f"starting again with these numbers fixed, since no capture takes them as inputs: {names}")
            search, found = searched(subject.with_numbers_fixed())
            if found:
                warnings.append(
                    f"No capture takes these numbers as inputs, so they are fixed at the example's: {names}."
                )

    if found is None or found.model is None:
        _warn(warnings)
        raise search.error()
    _warn([*warnings, *found.warnings, *unused_symbolics(found.model.report.changes)])
    if not export_params:
        take_weights_as_inputs(found.model, subject.module.state_dict())
    elif keep_initializers_as_inputs:
        for weight in found.model.initializers:
            found.model.add_input(weight)
    verified = found.verdict is not None and found.verdict.verified
    given_up = [(each.strategy.label, each.failure) for each in attempts if each is not found]
    exported = Exported(found.model, found.strategy.kind, verified, report_of(found.model), progress.stages, given_up)
    if f is not None:
        with progress.stage("writing"):
            exported.save(f, external_data=external_data or use_external_data_format)
    for line in (_summary(found), *exported.report.notes):
        progress.say(line)
    return exported


def _interface(
    subject: Subject,
    program: Any,
    given_outputs: list[str],
    dynamic_axes: Any,
    dynamic_shapes: Any,
    warnings: list[str],
) -> Interface:
    example = subject.example
    if not example.outputs:
        raise UsageError("the model returns no tensor, so there is nothing to export")
    inputs = [each.name for each in subject.inputs]
    outputs = name_outputs(example.outputs, given_outputs, subject.inputs, warnings)
    tensors = [*example.tensors, *(leaf.value for leaf in example.outputs)]
    ranks = {name: tensor.dim() for name, tensor in zip((*inputs, *outputs), tensors, strict=True)}
    requests = from_dynamic_axes(dynamic_axes or {}, ranks, warnings)
    requests |= from_dynamic_shapes(dynamic_shapes or {}, subject.call, subject.inputs, warnings)
    if program:
        requests = programs.with_own_axes(program, subject.inputs, requests)
    return Interface(subject, outputs, requests, warnings)


def _strategies(
    model: Any, capturer: Capturer, chosen: str | None, is_training: bool, subject: Subject
) -> list[Strategy]:
    export = Strategy("export", "torch.export", capturer.export, follows_sizes=True)
    decompose = Strategy("export", "torch.export with decompositions", capturer.decompose)
    kernels = Strategy("export", "torch.export below autograd", capturer.export_kernels, follows_sizes=True)
    looped = Strategy("export", "torch.export with torch.while_loop", capturer.export_with_loops)
    script = Strategy("script", "torch.jit.script", capturer.script)
    mixed = Strategy("trace", "torch.jit.trace around scripted submodules", capturer.trace_around_scripts)
    by_values, by_sizes = (
        Strategy("trace", "torch.jit.trace of each branch", functools.partial(capturer.trace_each_branch, least))
        for least in (Source.COUNTS, Source.SIZES)
    )
    trace = Strategy("trace", "torch.jit.trace", capturer.trace, follows_sizes=True)
    if isinstance(model, torch.export.ExportedProgram):
        own = Strategy("export", "torch.export", functools.partial(capturer.save_program, model))
        strategies = [own, decompose, export, kernels]
    elif subject.usage.takes_derivatives:
        # A trace would keep the example's values of what autograd saves.
        strategies = [kernels, decompose]
    elif any(map(is_subclass, (*subject.module.parameters(), *subject.module.buffers()))):
        # TorchScript saves such a weight without the tensors that it wraps.
        strategies = [export, kernels, decompose]
    elif is_training:
        # The engine reads any other capture for inference.
        strategies = [trace]
    elif isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction):
        strategies = [script, trace]
    else:
        first = [export, kernels] if subject.usage.is_transformed else [export]
        strategies = [*first, script, mixed, by_values, trace, by_sizes, looped, decompose]
    if chosen not in (None, *(kinds := dict.fromkeys(strategy.kind for strategy in strategies))):
        raise UsageError(f"capture={chosen!r}: this model can be captured by {' or '.join(map(repr, kinds))}")
    return [strategy for strategy in strategies if chosen in (None, strategy.kind)]


def _warn(warnings: Iterable[str]) -> None:
    for text in dict.fromkeys(warnings):
        warn(text, ExportWarning, stacklevel=3)


def _summary(found: Attempt) -> str:
    checked = "not verified"
    if verdict := found.verdict:
        count = len(verdict.passed)
        checked = f"{'verified' if verdict.verified else 'shapes checked'} on {count} set{'s' * (count != 1)} of inputs"
    return f"captured with {found.strategy.label}, and {checked}"
