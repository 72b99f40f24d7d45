"""The strategies that turn the live model into a file that the engine reads."""

import contextlib
import functools
import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from suture._export import torchscript
from suture._export.dependence import Source
from suture._export.frozen import Freeze
from suture._export.guards import (
    Guard,
    guards_of,
    sourceless_lines_recorded,
    swallowed_errors_raised,
    zero_tests_recorded,
)
from suture._export.kernels import export_kernels
from suture._export.loops import loops_rewritten
from suture._export.subject import Subject, copies
from suture._export.symbols import Axis, Symbols
from suture._export.tracing import Trace, Tracer
from suture._export.wrappers import HOLDER, Flat, Wrapper


@dataclass
class Capture:
    file: Path
    # Runs it in PyTorch.
    run: Callable[..., Any]
    is_wrapped: bool = True
    # Axes that were to be dynamic and are not. None for TorchScript, which does not record them.
    fixed: set[Axis] | None = None
    # The conditions on sizes whose other side is to be verified.
    guards: list[Guard] = field(default_factory=list)
    freezes: list[Freeze] = field(default_factory=list)


class NotApplicableError(Exception):
    """This strategy would produce the same capture as another."""


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def fake_inputs(program: torch.export.ExportedProgram) -> list[Any]:
    """For each leaf of the program's arguments, the fake tensor or the constant that stands for it."""
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    specs = zip(placeholders, program.graph_signature.input_specs, strict=True)
    return [node.meta.get("val") for node, spec in specs if spec.kind.name == "USER_INPUT"]


class Capturer:
    """Each public method is a strategy, and takes the example tensors to capture with."""

    def __init__(
        self,
        subject: Subject,
        symbols: Symbols,
        assumed: Collection[str],
        folder: Path,
        infer_sizes: Callable[[Path], Sequence[Any]],
    ):
        self._subject, self._dynamic, self._assumed, self._folder = subject, symbols.by_axis, assumed, folder
        self._tracer = Tracer(
            subject, symbols, subject.example.tensors, assumed, lambda module: infer_sizes(self._saved_module(module))
        )
        self._count = 0
        self._program: tuple[torch.export.ExportedProgram, Capture] | None = None
        # Several strategies start from the plain trace, so the last one is kept, or else its error.
        self._trace: tuple[Sequence[torch.Tensor], tuple[Tracer, Trace] | Exception] | None = None

    def keep_to_assumed_lines(self) -> None:
        """From now on the model is run only on inputs for which those lines read what they read for the example."""
        if expected := self._tracer.assumed_reads():
            self._subject.admits = lambda tensors: replace(self._tracer, tensors=tensors).assumed_reads() == expected

    def save_program(self, program: torch.export.ExportedProgram, _: Sequence[torch.Tensor]) -> Capture:
        return self._saved(program, [], is_wrapped=False)

    def export(self, tensors: Sequence[torch.Tensor]) -> Capture:
        return self._exported(_export_as_written, tensors)

    def export_kernels(self, tensors: Sequence[torch.Tensor]) -> Capture:
        self._program = None
        return self._exported(export_kernels, tensors)

    def export_with_loops(self, tensors: Sequence[torch.Tensor]) -> Capture:
        with loops_rewritten(self._plain_trace_or_nothing(tensors)[1].freezes) as has_loops:
            if not has_loops:
                raise NotApplicableError
            return self.export(tensors)

    def decompose(self, _: Sequence[torch.Tensor]) -> Capture:
        """The first program in terms of fewer operators. That opens up a custom one that is written in PyTorch."""
        if self._program is None:
            raise NotApplicableError
        program, capture = self._program
        with self._subject.restored():
            _save(program.run_decompositions(), file := self._new_file("pt2"))
        return replace(capture, file=file)

    def script(self, _: Sequence[torch.Tensor]) -> Capture:
        subject = self._subject
        if subject.function is not subject.module and list(subject.module.parameters()):
            raise NotApplicableError
        names = {each.leaf: _Code(f"in{index}") for index, each in enumerate(subject.inputs)}
        args, kwargs = subject.call.with_leaves(names)
        arguments = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        with subject.restored():
            # A class of its own, as TorchScript keeps one compiled type for each class.
            wrapper = torchscript.script(type("Wrapper", (Wrapper,), {})(torchscript.script(subject.function)))
            wrapper.define(
                f"def forward({', '.join(['self', *names.values()])}):\n"
                f"    return self.{HOLDER}({', '.join(arguments)})\n"
            )
            return Capture(self._saved_module(wrapper), wrapper)

    def trace(self, tensors: Sequence[torch.Tensor]) -> Capture:
        return self._saved_trace(self._plain_trace(tensors)[1])

    def trace_each_branch(self, least: Source, tensors: Sequence[torch.Tensor]) -> Capture:
        tracer, plain = self._plain_trace_or_nothing(tensors)
        if trace := tracer.along_every_route(plain.freezes, least):
            return self._saved_trace(trace)
        raise NotApplicableError

    def trace_around_scripts(self, tensors: Sequence[torch.Tensor]) -> Capture:
        """A model that cannot be scripted as a whole may have its branches in submodules that can."""
        scripts = {}
        freezes = self._plain_trace_or_nothing(tensors)[1].freezes
        for module in {each.module for each in freezes} - {None, self._subject.module}:
            with contextlib.suppress(Exception), self._subject.restored():
                scripts[module] = torchscript.script(module)
        if not scripts:
            raise NotApplicableError
        tracer, trace = replace(self._tracer, tensors=tensors, scripts=scripts).keeping_numbers()
        return self._saved_trace(tracer.along_every_route(trace.freezes, Source.COUNTS) or trace)

    def _exported(
        self, export: Callable[..., torch.export.ExportedProgram], tensors: Sequence[torch.Tensor]
    ) -> Capture:
        # AUTO lets PyTorch find the equalities, ranges and fixed sizes that a named Dim would have to state.
        shapes = tuple(
            {axis: torch.export.Dim.AUTO for axis in range(tensor.dim()) if (index, axis) in self._dynamic} or None
            for index, tensor in enumerate(tensors)
        )

        def run(inputs: Sequence[torch.Tensor]) -> list[Any]:
            return [leaf.value for leaf in self._subject.apply(inputs)]

        with self._subject.restored(), sourceless_lines_recorded():
            # A distribution tests the values of its arguments only in order to raise.
            unchecked = mock.patch.object(torch.distributions.Distribution, "_validate_args", False)
            with swallowed_errors_raised(), unchecked, zero_tests_recorded() as zero_tests:
                program = export(self._subject.module, run, copies(tensors), (shapes,) if self._dynamic else None)
            _drop_assertions_in_subgraphs(program)
            return self._saved(program, zero_tests, is_wrapped=True)

    def _plain_trace(self, tensors: Sequence[torch.Tensor]) -> tuple[Tracer, Trace]:
        if self._trace is None or self._trace[0] is not tensors:
            try:
                self._trace = tensors, replace(self._tracer, tensors=tensors).keeping_numbers()
            except Exception as error:
                self._trace = tensors, error
        if isinstance(outcome := self._trace[1], Exception):
            raise outcome
        return outcome

    def _plain_trace_or_nothing(self, tensors: Sequence[torch.Tensor]) -> tuple[Tracer, Trace]:
        try:
            return self._plain_trace(tensors)
        except Exception:
            raise NotApplicableError from None

    def _saved_trace(self, trace: Trace) -> Capture:
        guards = {each.condition: each for each in (*trace.guards, *(f.guard for f in trace.freezes if f.guard))}
        return Capture(
            self._saved_module(trace.module), trace.module, guards=list(guards.values()), freezes=trace.freezes
        )

    def _saved_module(self, module: Any) -> Path:
        module.save(str(file := self._new_file("pt")), _extra_files=_custom_parameters())
        return file

    def _saved(self, program: torch.export.ExportedProgram, zero_tests: Iterable[Any], is_wrapped: bool) -> Capture:
        inputs = [each for each in fake_inputs(program) if isinstance(each, torch.Tensor | torch.SymInt)]
        fixed = {(index, axis) for index, axis in self._dynamic if _is_fixed(inputs[index].shape[axis])}
        guards = [
            each for each in guards_of(inputs, zero_tests) if is_wrapped and not each.line.is_among(self._assumed)
        ]
        freezes = [Freeze(each.line, Source.SIZES, True, each) for each in guards]
        module = functools.cache(program.module)
        capture = Capture(
            self._new_file("pt2"), lambda *tensors: module()(*tensors), is_wrapped, fixed, guards, freezes
        )
        self._program = self._program or (program, capture)
        _save(program, capture.file)
        return capture

    def _new_file(self, suffix: str) -> Path:
        self._count += 1
        return self._folder / f"capture{self._count}.{suffix}"


def _export_as_written(
    module: torch.nn.Module, run: Callable[..., Any], tensors: tuple[torch.Tensor, ...], dynamic_shapes: Any
) -> torch.export.ExportedProgram:
    return torch.export.export(Flat(module, run), tensors, dynamic_shapes=dynamic_shapes, strict=False)


def _save(program: torch.export.ExportedProgram, file: Path) -> None:
    """PyTorch cannot save the lists of lists of `torch.onnx.ops.symbolic`. Tuples it can, if there are any."""
    graphs = [each.graph for each in program.graph_module.modules() if isinstance(each, torch.fx.GraphModule)]
    nodes = [node for graph in graphs for node in graph.nodes if str(node.target).startswith("onnx_symbolic.")]
    with contextlib.ExitStack() as stack:
        for node in nodes:
            stack.callback(setattr, node, "kwargs", node.kwargs)
            node.update_kwarg("attr_pos", [tuple(each) for each in node.kwargs["attr_pos"]] or [(0, 0)])
            # The reader infers the shapes.
            if "shapes" in node.kwargs:
                node.update_kwarg("shapes", [(0,)])
        torch.export.save(program, file, extra_files=_custom_parameters())


def _custom_parameters() -> dict[str, str]:
    """An extra file with the parameters of the custom operators, whose defaults PyTorch does not save."""
    operators: dict[str, dict[str, Any]] = {}
    for schema in torch._C._jit_get_all_schemas():
        if not schema.name.startswith(("aten::", "prim::", "prims::", "quantized::")):
            parameters = list(map(_parameter, schema.arguments))
            if None not in parameters:
                operators.setdefault(schema.name, {})[schema.overload_name] = parameters
    return {"suture_parameters.json": json.dumps(operators)}


def _parameter(argument: torch.Argument) -> dict[str, Any] | None:
    """In the notation that a `.pt2` file has for arguments, or None if that cannot hold its default."""
    parameter = {"name": argument.name, "kind": 2 if argument.kwarg_only else 1}
    if (default := argument.default_value) is None:
        return parameter
    tag = {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}.get(type(default))
    if isinstance(default, list) and (kinds := set(map(type, default))) in (set(), {int}, {float}):
        tag = "as_floats" if float in kinds else "as_ints"
    return {**parameter, "default": {tag: default}} if tag else None


def _drop_assertions_in_subgraphs(program: torch.export.ExportedProgram) -> None:
    """PyTorch cannot save the check of an index in a loop's body, and the conversion would drop it anyway."""
    for body in list(program.graph_module.modules())[1:]:
        if isinstance(body, torch.fx.GraphModule):
            for node in body.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
                body.graph.erase_node(node)
            for node in reversed(body.graph.nodes):
                if (
                    node.op == "call_function"
                    and not node.users
                    and not isinstance(node.target, torch._ops.OperatorBase)
                ):
                    body.graph.erase_node(node)
            body.recompile()


def _is_fixed(size: Any) -> bool:
    return isinstance(size, int) or bool(size.node.expr.is_number)
