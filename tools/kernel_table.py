"""Print passes/targets/onnxruntime.txt: which dtypes the installed ONNX Runtime's CPU provider has kernels for."""

from collections import defaultdict

import onnxruntime
from onnx import defs
from onnxruntime.capi._pybind_state import get_all_opkernel_def

# The dtypes that one kernel takes, by type variable. A variable that is not named may be anything.
Kernel = dict[str, frozenset[str]]

OPEN_END = 2**31 - 1
SPELLING = {"float": "float32", "double": "float64"}
# Registered for float64, but they fail when run.
FLOAT32_ONLY = {"GRU", "LSTM"}
# ONNX Runtime runs these through their function bodies, in which the operator on the right is the narrowest.
NARROWEST_PART = {"Bernoulli": "RandomUniformLike", "HardSwish": "HardSigmoid", "Mish": "Softplus"}

REGISTERED = [k for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider" and k.domain == ""]


def dtypes(op_type: str, types: list[str]) -> frozenset[str]:
    names = (name.removeprefix("tensor(").removesuffix(")") for name in types if name.startswith("tensor("))
    return frozenset(SPELLING.get(name, name) for name in names if name != "double" or op_type not in FLOAT32_ONLY)


def registered(schema: defs.OpSchema) -> list[Kernel]:
    """A kernel with an open range of versions serves only the first, as ONNX Runtime cannot know the later ones."""
    variables = {constraint.type_param_str for constraint in schema.type_constraints}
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
    return tuple(f"{name}={','.join(sorted(kernel[name]))}" for name in sorted(kernel) if kernel[name])


def table() -> str:
    versions = defaultdict(list)
    for schema in defs.get_all_schemas_with_history():
        for kernel in merged(sorted(kernels_of(schema), key=words)) if schema.domain == "" else []:
            versions[schema.name, words(kernel)].append(schema.since_version)
    rows = sorted((name, sorted(since), kernel) for (name, kernel), since in versions.items())
    return "".join(
        [
            f"# ONNX Runtime {onnxruntime.__version__} on the CPU, written by tools/kernel_table.py.\n",
            "# Each line is a kernel: the operator, its versions, and the dtypes of each restricted type variable.\n",
            *(" ".join([name, ",".join(map(str, since)), *kernel]) + "\n" for name, since, kernel in rows),
        ]
    )


if __name__ == "__main__":
    print(table(), end="")
