"""Print a file of passes/targets/tables: what the CPU provider of a release of ONNX Runtime has kernels for.

kernel_table.py           the whole table of the installed release
kernel_table.py FOLDER    how the release that `pip install --target FOLDER` put there differs from the installed one
"""

import multiprocessing
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto, TensorProto, defs, helper

# isort: split
# An old wheel loads the system's C++ library, which ONNX cannot use, unless ONNX has loaded its own first.
import onnxruntime
from onnxruntime.capi import _pybind_state as native

# The dtypes that one kernel takes, by type variable. A variable that is not named may be anything.
Kernel = dict[str, frozenset[str]]

OPEN_END = 2**31 - 1
SPELLING = {"float": "float32", "double": "float64"}
PROTO_SPELLING = {ours: theirs for theirs, ours in SPELLING.items()}
# Registered for float64, but they fail when run.
FLOAT32_ONLY = {"GRU", "LSTM"}
# ONNX Runtime runs these through their function bodies, in which the operator on the right is the narrowest.
NARROWEST_PART = {"Bernoulli": "RandomUniformLike", "HardSwish": "HardSigmoid", "Mish": "Softplus"}

# The wheels of 1.15 do not list their kernels, so those are found by trial.
LISTS_KERNELS = hasattr(native, "get_all_opkernel_def")
ON_CPU = [k for k in native.get_all_opkernel_def() if k.provider == "CPUExecutionProvider"] if LISTS_KERNELS else []
REGISTERED = [kernel for kernel in ON_CPU if kernel.domain == ""]


@dataclass
class OtherOperator:
    """One outside the default domain of the standard."""

    arguments: str
    words: tuple[str, ...]


@dataclass
class Release:
    version: str
    opset: int
    ir_version: int
    standard: list[tuple[str, int, Kernel]]
    others: dict[str, OtherOperator]


def dtypes(op_type: str, types: list[str]) -> frozenset[str]:
    names = (name.removeprefix("tensor(").removesuffix(")") for name in types if name.startswith("tensor("))
    return frozenset(SPELLING.get(name, name) for name in names if name != "double" or op_type not in FLOAT32_ONLY)


def registered(schema: defs.OpSchema) -> list[Kernel]:
    """A kernel with an open range of versions serves only the first, as ONNX Runtime cannot know the later ones."""
    variables = {each.type_str for each in (*schema.inputs, *schema.outputs) if each.is_homogeneous}
    kernels = []
    for kernel in REGISTERED:
        first, last = kernel.version_range
        if kernel.op_name == schema.name and first <= schema.since_version <= (first if last == OPEN_END else last):
            constraints = kernel.type_constraints.items()
            kernels.append({name: dtypes(schema.name, types) for name, types in constraints if name in variables})
    return kernels


def kernels_of(schema: defs.OpSchema) -> list[Kernel]:
    if kernels := registered(schema):
        return kernels
    if schema.name in NARROWEST_PART:
        part = defs.get_schema(NARROWEST_PART[schema.name], schema.since_version)
        return [{schema.inputs[0].type_str: kernel[part.inputs[0].type_str]} for kernel in registered(part)]
    has_body = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    needs_none = has_body or schema.name == "Constant"
    has_other_versions = any(kernel.op_name == schema.name for kernel in REGISTERED)
    return [{}] if needs_none and not has_other_versions else []


def merged(kernels: list[Kernel]) -> list[Kernel]:
    """Join kernels that differ in one variable."""
    result: list[Kernel] = []
    for kernel in kernels:
        for other in result:
            if other.keys() == kernel.keys() and sum(other[name] != kernel[name] for name in kernel) <= 1:
                other.update({name: other[name] | kernel[name] for name in kernel})
                break
        else:
            result.append(dict(kernel))
    return result


def words(kernel: Kernel) -> tuple[str, ...]:
    return tuple(f"{name}=[{', '.join(sorted(kernel[name]))}]" for name in sorted(kernel) if kernel[name])


def refusal(node: NodeProto, inputs: list[str], opset: int, ir_version: int = 8) -> str:
    """Why ONNX Runtime does not load the node with inputs of these dtypes. Empty if it does."""
    typed = [
        helper.make_tensor_value_info(name, getattr(TensorProto, PROTO_SPELLING.get(dtype, dtype).upper()), None)
        for name, dtype in zip(node.input, inputs, strict=True)
    ]
    graph = helper.make_graph([node], "probe", typed, [helper.make_empty_tensor_value_info(node.output[0])])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=ir_version)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return ""


def loads(opset: int, ir_version: int) -> bool:
    return not refusal(helper.make_node("Relu", ["x"], ["y"]), ["float32"], opset, ir_version)


def is_implemented(schema: defs.OpSchema, chosen: dict[str, str]) -> bool:
    """The node has made-up attributes, so any complaint but that of a missing kernel counts as yes."""
    inputs = [each for each in schema.inputs if each.option != schema.FormalParameterOption.Optional]
    outputs = [each.name for each in schema.outputs if each.option != schema.FormalParameterOption.Optional]
    kind = defs.OpSchema.AttrType
    samples: dict[Any, Any] = {kind.INT: 1, kind.INTS: [1, 1], kind.FLOAT: 1.0, kind.STRING: "LEFT"}
    attributes: dict[str, Any] = {
        name: samples.get(each.type) for name, each in schema.attributes.items() if each.required
    }
    if not inputs or any(not dtypes("", list(each.types)) for each in inputs):
        return True
    given = [chosen.get(each.type_str) or usual(dtypes("", list(each.types))) for each in inputs]
    node = helper.make_node(schema.name, [each.name for each in inputs], outputs or ["y"], **attributes)
    return "Could not find an implementation" not in refusal(node, given, max(schema.since_version, 7))


def usual(choices: frozenset[str]) -> str:
    return min(choices, key=lambda dtype: (dtype != "float32", dtype != "int64", dtype != "uint8", dtype))


def narrowed_by_trial(schema: defs.OpSchema, kernel: Kernel) -> list[Kernel]:
    """The part of a later release's kernel that this one has. Each variable is varied by itself."""
    base = {name: usual(choices) for name, choices in kernel.items() if choices}
    if not is_implemented(schema, base):
        return []
    return [
        {
            name: frozenset(dtype for dtype in choices if is_implemented(schema, base | {name: dtype}))
            for name, choices in kernel.items()
        }
    ]


def other_operators() -> dict[str, OtherOperator]:
    found = {}
    for schema in native.get_all_operator_schema():
        is_standard = schema.domain == "" and defs.has(schema.name)
        kernels = [each for each in ON_CPU if (each.domain, each.op_name) == (schema.domain, schema.name)]
        if is_standard or not kernels or schema.domain not in ("", "ai.onnx.ml", "com.microsoft"):
            continue
        variable = schema.inputs[0].typeStr if schema.inputs and schema.domain != "ai.onnx.ml" else ""
        taken = dtypes(schema.name, [name for each in kernels for name in each.type_constraints.get(variable, [])])
        arguments = f"{len(schema.inputs)} {len(schema.outputs)} {sorted(schema.attributes)}"
        found[f"{schema.domain}::{schema.name}"] = OtherOperator(
            "" if schema.domain == "ai.onnx.ml" else arguments, words({"dtypes": taken})
        )
    return found


def release(later: Release | None = None) -> Release:
    """The release in this process."""
    opset = max(each for each in range(7, defs.onnx_opset_version() + 1) if loads(each, 7))
    if LISTS_KERNELS:
        schemas = [each for each in defs.get_all_schemas_with_history() if each.domain == ""]
        found = [(each, merged(sorted(kernels_of(each), key=words))) for each in schemas]
        others = other_operators()
    else:
        assert later is not None
        known = [(defs.get_schema(name, since), kernel) for name, since, kernel in later.standard if since <= opset]
        found = [(schema, narrowed_by_trial(schema, kernel)) for schema, kernel in known]
        # TreeEnsemble is the only one that came later.
        others = {n: each for n, each in later.others.items() if n.startswith("ai.") and not n.endswith("TreeEnsemble")}
    standard = [(schema.name, schema.since_version, kernel) for schema, kernels in found for kernel in kernels]
    ir_version = max(each for each in range(7, 20) if loads(13, each))
    return Release(onnxruntime.__version__, opset, ir_version, standard, others)


def statements(facts: Release, last_opset: float) -> dict[str, list[str]]:
    """The `operator` statements of each operator."""
    versions = defaultdict(list)
    for name, since, kernel in facts.standard:
        if since <= last_opset:
            versions[name, words(kernel)].append(since)
    lines = defaultdict(list)
    for name, since_versions, limits in sorted((name, sorted(each), k) for (name, k), each in versions.items()):
        lines[name].append(" ".join(["operator", name, f"versions={since_versions}", *limits]) + ";")
    for name, other in sorted(facts.others.items()):
        lines[name].append(" ".join(["operator", name, *other.words]) + ";")
    return lines


def heading(facts: Release, base: list[str]) -> list[str]:
    return [
        f"# ONNX Runtime {facts.version} on the CPU, written by tools/kernel_table.py.",
        "version 1;",
        *base,
        f"opsets 7 to {facts.opset};",
        f"ir_version {facts.ir_version};",
    ]


def whole_table() -> list[str]:
    facts = release()
    return [*heading(facts, []), *(line for lines in statements(facts, float("inf")).values() for line in lines)]


def difference(folder: str) -> list[str]:
    new = release()
    sys.path.insert(0, folder)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        old = pool.submit(release, new).result()
    # A vendor's operator has no versions, so one whose arguments have changed since may refuse what is written today.
    old.others = {
        name: other
        for name, other in old.others.items()
        if name in new.others and other.arguments == new.others[name].arguments
    }
    own, inherited = statements(old, old.opset), statements(new, old.opset)
    return [
        *heading(old, [f'extends "onnxruntime@{new.version.rpartition(".")[0]}.target";']),
        *(f"remove {name};" for name in inherited if name not in own),
        *(line for name, lines in own.items() if lines != inherited.get(name) for line in lines),
    ]


if __name__ == "__main__":
    print("\n".join(difference(sys.argv[1]) if sys.argv[1:] else whole_table()))
