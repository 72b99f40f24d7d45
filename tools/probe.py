"""Writes the operator tables in passes/targets/tables, by running single operators in the real runtimes.

usage: ./dev exec python tools/probe.py NAME...

An operator is listed for the versions and dtypes in which it gives ONNX Runtime's results. Attribute values that fail,
and inputs that work only as constants, become limits. Other forms that fail are written as comments, for the author of
the target's own file to rule out.
"""

import contextlib
import functools
import itertools
import json
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import defs, helper, numpy_helper

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "bench"))

import runtimes
from judge import ROOT, Array, Fault
from probe_cases import CASES, INSIDE, RANDOM, Case, Fixed, x

OPSETS = range(11, 25)
DTYPES = ["float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool"]
EXTRA = x(2, 3)


@dataclass(frozen=True)
class Operand:
    name: str
    # The schema's type variable, or a type such as `tensor(int64)`.
    variable: str
    array: Array
    # "fed", "constant", or "sized" for one that is computed from the size of a dynamic axis.
    source: str

    def __str__(self) -> str:
        array = self.array
        shows_values = array.size <= 8 and (array.dtype.kind == "i" or not np.isfinite(array).all())
        text = f"{array.dtype}{f' {array.tolist()}' if shows_values else list(array.shape)}".replace(", ", ",")
        if not shows_values and array.dtype.kind == "f" and np.abs(array).max(initial=0) > 100:
            text += " with large values"
        return f"const {text}" if self.source == "constant" else text


@dataclass(frozen=True)
class Probe:
    """One node of one opset."""

    op: str
    opset: int
    operands: list[Operand | None]
    attributes: dict[str, Any]
    outputs: int
    # Whether the first result is cast to float32, since a runtime may compute sizes that it cannot return.
    is_cast: bool = False

    def __str__(self) -> str:
        plain = {name: value for name, value in self.attributes.items() if isinstance(value, int | float | str | list)}
        arguments = [*map(str, self.operands), *(f"{name}={value}" for name, value in plain.items())]
        results = f" with {self.outputs} outputs" if self.outputs > 1 else ""
        return f"{self.op}({', '.join(arguments)}){results}"

    def changed(self, which: set[str], **changes: Any) -> "Probe":
        """With other sources or dtypes for the operands of these names or type variables."""

        def change(each: Operand) -> Operand:
            array = as_dtype(each.array, changes.get("dtype", each.array.dtype))
            return replace(each, array=array, source=changes.get("source", each.source))

        operands = [change(each) if each and {each.name, each.variable} & which else each for each in self.operands]
        return replace(self, operands=operands)

    def having(self, **attributes: Any) -> "Probe":
        return replace(self, attributes=self.attributes | attributes)


def as_dtype(array: Array, dtype: Any) -> Array:
    kind = np.dtype(dtype).kind
    return np.asarray(array > 0 if kind == "b" else np.abs(array) if kind == "u" else array).astype(dtype)


def defaults_in(case: Case, opset: int) -> list[tuple[str, Any]]:
    """Those of the case's choices that are the schema's defaults. A runtime may take them only if they are left out."""
    formal = defs.get_schema(case.op, opset).attributes
    stated = (formal[name].default_value for name in sorted(case.choices.keys() & formal.keys()))
    return [(each.name, each.s.decode() or each.i) for each in stated if each.name]


def probe_of(case: Case, opset: int) -> Probe | None:
    """None if the operator's version lacks one of the case's arguments."""
    schema = defs.get_schema(case.op, opset)
    names = [each.name for each in schema.inputs]
    given = dict(enumerate(case.inputs)) | {names.index(k): v for k, v in case.keywords.items() if k in names}
    attributes = {name: value for name, value in case.keywords.items() if name not in names}
    # An attribute that a later version added can be left out where it has the value that changes nothing.
    for name in attributes.keys() - schema.attributes.keys():
        if name not in case.choices:
            return None
        del attributes[name]
    attributes = {name: value for name, value in attributes.items() if (name, value) not in defaults_in(case, opset)}
    operands: list[Operand | None] = [None] * (max(given, default=-1) + 1)
    for position, value in given.items():
        if value is not None:
            formal = schema.inputs[min(position, len(names) - 1)]
            array = value.array if isinstance(value, Fixed) else np.asarray(value)
            source = "fed" if isinstance(value, np.ndarray) else "constant"
            narrowed = array.astype(np.float32) if array.dtype == np.float64 else array
            operands[position] = Operand(formal.name, formal.type_str, narrowed, source)
    return Probe(case.op, opset, operands, attributes, case.outputs)


def finished(graph: onnx.GraphProto, feed: dict[str, Array], opset: int) -> onnx.ModelProto:
    for name, array in feed.items():
        shape = ["n"] if name == "sizer" else array.shape
        graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape))
    imports = [helper.make_opsetid("", opset)]
    model = helper.make_model(graph, opset_imports=imports, ir_version=max(7, helper.find_min_ir_version_for(imports)))
    return onnx.shape_inference.infer_shapes(model)


def model_of(probe: Probe) -> tuple[onnx.ModelProto, dict[str, Array]]:
    graph, feed = helper.make_graph([], "probe", [], []), {}
    inputs = [f"in{k}" if each else "" for k, each in enumerate(probe.operands)]
    for name, each in zip(inputs, probe.operands, strict=True):
        if each and each.source == "fed":
            feed[name] = each.array
        elif each and each.source == "constant":
            graph.initializer.append(numpy_helper.from_array(each.array, name))
        elif each:
            feed["sizer"] = np.ones(1, np.float32)
            constants = {"factor": each.array, "zero": np.array(0)}
            graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in constants.items())
            steps = [
                ("Shape", ["sizer"], "sizes"),
                ("Gather", ["sizes", "zero"], "one"),
                ("Mul", ["one", "factor"], name),
            ]
            graph.node.extend(helper.make_node(op, reads, [result]) for op, reads, result in steps)
    outputs = [f"out{k}" for k in range(probe.outputs)]
    graph.node.append(helper.make_node(probe.op, inputs, outputs, **probe.attributes))
    if probe.is_cast:
        graph.node.append(helper.make_node("Cast", outputs[:1], ["cast"], to=onnx.TensorProto.FLOAT))
        outputs[0] = "cast"
    # Some runtimes refuse a model without inputs.
    if not feed or probe.op in ("If", "Loop"):
        feed["extra"] = EXTRA
        graph.node.append(helper.make_node("Relu", ["extra"], ["beside"]))
        outputs.append("beside")
    graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    return finished(graph, feed, probe.opset), feed


def expected_of(model: onnx.ModelProto, feed: dict[str, Array]) -> list[Array] | None:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    with contextlib.suppress(Exception):
        return list(ort.InferenceSession(model.SerializeToString(), options).run(None, feed))
    return None


@functools.cache
def versions_of(op: str) -> dict[int, int]:
    """For each version of the operator, the first opset that has it. The newest comes first."""
    having = [opset for opset in reversed(OPSETS) if defs.has(op, opset)]
    return {defs.get_schema(op, opset).since_version: opset for opset in having}


def listed(values: Any) -> str:
    return f"[{', '.join(map(str, values))}]"


class Prober:
    def __init__(self, runtime: runtimes.Runtime, folder: Path):
        self.runtime, self.folder = runtime, folder
        self.verdicts: dict[bytes, str] = {}
        self.unreturned: set[str] = set()

    def judge(self, model: onnx.ModelProto, feed: dict[str, Array], is_random: bool = False) -> str:
        """`right`, `wrong`, `refused`, `crashes`, or `unfit` if ONNX Runtime does not run the model either."""
        key = model.SerializeToString() + b"".join(array.tobytes() for array in feed.values())
        if key not in self.verdicts:
            self.verdicts[key] = self._run(model, feed, is_random)
        return self.verdicts[key]

    def _run(self, model: onnx.ModelProto, feed: dict[str, Array], is_random: bool) -> str:
        if (expected := expected_of(model, feed)) is None:
            return "unfit"
        path = self.folder / f"{len(self.verdicts)}.onnx"
        onnx.save(model, path)
        is_half = any(array.dtype == np.float16 for array in (*feed.values(), *expected))
        tolerance = max(1e-2 if is_half else 1e-4, runtimes.TOLERANCES.get(self.runtime.name, 0))
        try:
            got = self.runtime.run(path, feed)
            if is_random:
                got, expected = ([np.zeros(each.shape) for each in side] for side in (got, expected))
            runtimes.compare(got, expected, tolerance, tolerance)
        except Fault as fault:
            return {"invalid": "refused", "crash": "crashes"}.get(fault.kind, fault.kind)
        return "right"

    def verdict(self, probe: Probe) -> str:
        model, feed = model_of(probe)
        verdict = self.judge(model, feed, is_random=any(case.op == probe.op for case in RANDOM))
        returns_sizes = model.graph.output[0].type.tensor_type.elem_type == onnx.TensorProto.INT64
        if verdict == "refused" and returns_sizes and self.passes(replace(probe, is_cast=True)):
            self.unreturned.add(probe.op)
            return "right"
        return verdict

    def passes(self, probe: Probe) -> bool:
        return self.verdict(probe) == "right"

    def working_form(self, probe: Probe) -> Probe | None:
        """The probe as it is, or else with int32 indices, or else with only its first input fed."""
        later = {each.name for each in probe.operands[1:] if each} - {each.name for each in probe.operands[:1] if each}
        forms = [probe, probe.changed({"Tind"}, dtype="int32"), probe.changed(later, source="constant")]
        return next((form for form in forms if self.verdict(probe) != "unfit" and self.passes(form)), None)

    def usual_form(self, cases: list[Case], opset: int) -> Probe | None:
        """The first of two cases that works. If one is computed wrongly, only its int32 form may serve."""
        probes = (probe for case in cases if (probe := probe_of(case, opset)) and self.verdict(probe) != "unfit")
        for probe in itertools.islice(probes, 2):
            if form := self.working_form(probe):
                return form
            if self.verdict(probe) == "wrong":
                return self.working_form(probe.changed({"T"}, dtype="int32"))
        return None

    def kernels(self, probe: Probe) -> Iterator[dict[str, list[str]]]:
        """The dtypes that work, by type variable."""
        tensor_types = {name: helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in DTYPES}
        if probe.op == "Cast":
            for source in DTYPES:
                reading = probe.changed({"T1"}, dtype=source)
                if results := [name for name in DTYPES if self.passes(reading.having(to=tensor_types[name]))]:
                    yield {"T1": [source], "T2": results}
        elif probe.op == "ConstantOfShape":
            fills = {name: numpy_helper.from_array(np.ones(1, name)) for name in DTYPES}
            yield {"T2": [name for name in DTYPES if self.passes(probe.having(value=fills[name]))]}
        elif probe.op in ("If", "Loop", "Scan"):
            yield {}
        else:
            usual = {each.variable: each.array.dtype for each in probe.operands if each and "(" not in each.variable}
            # Variables that had one dtype are also changed together, as the runtime may need them to agree.
            groups = {v: [{v}, {other for other in usual if usual[other] == usual[v]}] for v in usual}
            yield {
                v: [name for name in DTYPES if any(self.passes(probe.changed(g, dtype=name)) for g in groups[v])]
                for v in usual
            }

    def works_if_computed(self, probe: Probe, operand: Operand) -> bool:
        """Sizes that follow from dynamic axes may work where those that are fed do not."""
        may_be_sized = operand.array.dtype == np.int64 and self.runtime.name not in runtimes.FIXED_SIZES
        sources = ["fed", "sized"] if may_be_sized else ["fed"]
        return any(self.verdict(probe.changed({operand.name}, source=each)) in ("right", "unfit") for each in sources)

    def constant_inputs(self, forms: list[Probe]) -> list[str]:
        """The inputs that are fed in none of the working forms, and fail if they are computed."""
        operands = [(form, each) for form in forms for each in form.operands if each and each.array.size]
        fed = {each.name for _, each in operands if each.source == "fed"}
        first_uses = {each.name: (form, each) for form, each in reversed(operands) if each.name not in fed}
        return sorted(name for name, use in first_uses.items() if not self.works_if_computed(*use))

    def limits(self, probes: list[tuple[Case, Probe]]) -> dict[str, list[str]]:
        choices: dict[str, dict[Any, bool]] = defaultdict(dict)
        for case, probe in probes:
            form = self.working_form(probe) or probe
            for name in sorted(case.choices.keys() & defs.get_schema(case.op, probe.opset).attributes.keys()):
                for value in case.choices[name]:
                    stated = None if (name, value) in defaults_in(case, probe.opset) else value
                    if (verdict := self.verdict(form.having(**{name: stated}))) != "unfit":
                        choices[name][value] = verdict == "right"
        limits = {
            name: [json.dumps(value) for value in works if works[value]]
            for name, works in choices.items()
            if not all(works.values())
        }
        limits["constant"] = self.constant_inputs(list(filter(None, (self.working_form(each) for _, each in probes))))
        return {name: values for name, values in limits.items() if values}

    def first_fitting(self, case: Case, opsets: Iterable[int]) -> Probe | None:
        probes = (probe_of(case, opset) for opset in opsets)
        return next((probe for probe in probes if probe and self.verdict(probe) != "unfit"), None)

    def lines(self, op: str, cases: list[Case]) -> Iterator[str]:
        usual = {v: form for v, opset in versions_of(op).items() if (form := self.usual_form(cases, opset))}
        if not usual:
            if (first := self.first_fitting(cases[0], versions_of(op).values())) and self.verdict(first) != "refused":
                yield f"# {self.verdict(first)}: {first}"
            return
        for kernel in self.kernels(next(iter(usual.values()))):
            dtypes = "".join(f" {variable}={listed(names)}" for variable, names in kernel.items())
            yield f"operator {op} versions={listed(sorted(usual))}{dtypes};"
        opsets = [form.opset for form in usual.values()]
        probes = [(case, fitting) for case in cases if (fitting := self.first_fitting(case, opsets))]
        if limits := self.limits(probes):
            yield f"limit {op} {' '.join(f'{name}={listed(values)}' for name, values in limits.items())};"
        forms = [probe for _, probe in probes]
        forms += [probe.having(**dict(defaults_in(case, probe.opset)) | probe.attributes) for case, probe in probes]
        within = [probe.changed(set(limits.get("constant", ())), source="constant") for probe in forms]
        if op in self.unreturned:
            yield f"# refused: an int64 result of {op} as an output of the graph"
        yield from dict.fromkeys(f"# {self.verdict(probe)}: {probe}" for probe in within if not self.passes(probe))

    def runs_graph(self, body: str) -> bool:
        graph, feed = onnx.parser.parse_graph(f"probe () => (y) {{ {body} }}"), {"extra": EXTRA}
        return self.judge(finished(graph, feed, 17), feed) == "right"


def table(name: str) -> str:
    by_operator = defaultdict(list)
    for case in CASES:
        by_operator[case.op].append(case)
    with runtimes.Runtime(name, seconds=30) as runtime, tempfile.TemporaryDirectory() as folder:
        prober = Prober(runtime, Path(folder))
        lines = [line for op in sorted(by_operator) for line in prober.lines(op, by_operator[op])]
        missing = sorted(INSIDE.keys() - {line.split()[1] for line in lines})
        plain = ["Constant", *(op for op in missing if prober.runs_graph(INSIDE[op]))]
    heading = (
        f"# What {runtime.title} computes rightly, as tools/probe.py found it. Comments name other forms that fail."
    )
    return "\n".join([heading, "version 1;", "", *(f"operator {op};" for op in plain), *lines, ""])


if __name__ == "__main__":
    ort.set_default_logger_severity(4)
    np.seterr(all="ignore")
    for each in sys.argv[1:]:
        (ROOT / "passes" / "targets" / "tables" / f"{each}.target").write_text(table(each))
