"""Does what `--target NAME` writes give PyTorch's numbers in that runtime?

usage: targets.py [NAME...] [--only REGEX] [--dynamo] [--plain] [--keep FOLDER]
The cases are the export fixtures and the architectures. A case is `refused` if suture declines it, `invalid` if the
runtime does, and `wrong` if both accept it and the numbers differ. Runtimes of fixed sizes get the captured sizes, and
the others two sets of sizes. Without names, all runtimes are installed and measured, QNN too.
--dynamo scores PyTorch's own exporter with its default settings, on the architectures that are `.pt2` files.
--plain leaves `--target` out. --keep saves the models that fail.
"""

import argparse
import json
import re
import shutil
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx

import judge
import runtimes
from judge import Array

RTOL, ATOL = 1e-3, 1e-4


@dataclass
class Case:
    group: str
    folder: Path
    # The values of `--input`.
    specs: list[str]
    rtol: float = RTOL
    atol: float = ATOL

    @property
    def model(self) -> Path:
        return next(path for path in self.folder.glob("model.*") if path.suffix in (".onnx", ".pt", ".pt2"))

    def data(self, turn: int) -> tuple[list[Array], list[Array]]:
        return judge.load_data(self.folder / f"data{turn}.npz")


def fixtures(only: str) -> Iterator[Case]:
    for folder in sorted((judge.ROOT / "fixtures" / "exports").iterdir()):
        case = json.loads((folder / "case.json").read_text())
        if "refuse" not in case and re.search(only, f"fixtures/{folder.name}"):
            given = case["inputs"] if (folder / "model.pt").exists() else []
            specs = [judge.input_spec(each["name"], each["dtype"], each["shape"]) for each in given]
            yield Case("fixtures", folder, specs, max(case["rtol"], RTOL), max(case["atol"], ATOL))


def architectures(only: str) -> Iterator[Case]:
    import architectures

    for name, route in architectures.CASES:
        if re.search(only, f"architectures/{name}-{route}"):
            folder = architectures.captured(name, route)
            yield Case("architectures", folder, (folder / "inputs.txt").read_text().splitlines())


def input_dtypes(path: Path) -> dict[str, Any]:
    graph = onnx.load(path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    fed = (port for port in graph.input if port.name not in weights)
    return {port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type) for port in fed}


def convert(case: Case, out: Path, flags: list[str], is_fixed: bool) -> Path:
    def write(command: list[object], specs: list[str], *more: str) -> None:
        judge.suture(*command, "-o", out, *more, *(word for spec in specs for word in ("--input", spec)), timeout=600)

    is_onnx, specs = case.model.suffix == ".onnx", case.specs
    command = ["fix", case.model, "--simplify"] if is_onnx else ["export", case.model]
    if is_fixed:
        if not specs:
            write(command, [])
        names = [spec.partition(":")[0] for spec in specs] or list(input_dtypes(out))
        specs = [judge.input_spec(name, a.dtype, a.shape) for name, a in zip(names, case.data(0)[0], strict=True)]
    if is_fixed and is_onnx:
        write(["edit", out], specs)
        command, specs = ["fix", out, "--simplify"], []
    write(command, specs, *flags)
    return out


def by_dynamo(case: Case, is_fixed: bool) -> Path:
    """Exported once, beside the captured program. A failure leaves an empty file."""
    import torch

    import architectures

    path = case.folder / ("dynamo-fixed.onnx" if is_fixed else "dynamo.onnx")
    if not path.exists():
        # The same seed gives the same weights. A program that was saved and loaded would fail more often.
        torch.manual_seed(0)
        module = architectures.BUILDERS[case.folder.name.removesuffix("-pt2")]().module.eval()
        example, axes = tuple(map(torch.from_numpy, case.data(0)[0])), torch.export.ShapesCollection()
        for tensor, spec in zip(example, case.specs, strict=True):
            sizes = enumerate(spec.partition("[")[2].split(","))
            axes[tensor] = {k: torch.export.Dim.AUTO for k, size in sizes if size[0].isalpha() and not is_fixed}
        try:
            program = torch.export.export(module, example, dynamic_shapes=axes)
            torch.onnx.export(program, example, path, dynamo=True, external_data=False, verbose=False)
        except Exception as error:
            print(case.folder.name, "dynamo", judge.Fault("refused", error), sep="\t")
            path.write_bytes(b"")
    if not path.stat().st_size:
        raise judge.Fault("refused", "PyTorch's exporter fails")
    return path


def measure(case: Case, runtime: runtimes.Runtime, out: Path, exporter: str = "target") -> None:
    """`exporter` is `target`, `plain` or `dynamo`."""
    is_fixed, least = runtime.name in runtimes.FIXED_SIZES, runtimes.TOLERANCES.get(runtime.name, 0)
    flags = ["--target", runtime.name] if exporter == "target" else []
    model = by_dynamo(case, is_fixed) if exporter == "dynamo" else convert(case, out, flags, is_fixed)
    if exporter != "dynamo" and not runtime.name.startswith("onnxruntime"):
        judge.session(model)  # It is still standard, valid ONNX.
    for turn in range(1 if is_fixed else 2):
        inputs, outputs = case.data(turn)
        feed = {name: a.astype(dtype) for (name, dtype), a in zip(input_dtypes(model).items(), inputs, strict=True)}
        runtimes.compare(runtime.run(model, feed), outputs, max(case.rtol, least), max(case.atol, least))


def sweep(name: str, cases: list[Case], options: argparse.Namespace) -> Counter[str]:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    with runtimes.Runtime(name) as runtime, tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            out = Path(scratch, f"{case.folder.name}.onnx")
            verdict, note = judge.verdict_of(partial(measure, case, runtime, out, options.exporter))
            tallies[case.group][verdict] += 1
            if case.folder.name.endswith("-pt2") and options.exporter != "dynamo":
                tallies["of which .pt2"][verdict] += 1
            if verdict != "pass":
                print(name, case.folder.name, verdict, note[:300], sep="\t", flush=True)
            if verdict != "pass" and options.keep and out.exists():
                options.keep.mkdir(parents=True, exist_ok=True)
                shutil.copy(out, options.keep / f"{name}-{out.name}")
    for group, tally in tallies.items():
        print(judge.summary(f"{name}, {group}", tally), flush=True)
    return sum(tallies.values(), Counter())


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--only", default="")
    for exporter in ("dynamo", "plain"):
        parser.add_argument(f"--{exporter}", action="store_const", const=exporter, dest="exporter", default="target")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    if unknown := set(options.names) - runtimes.PACKAGES.keys():
        parser.error(f"{', '.join(unknown)} is none of {', '.join(runtimes.PACKAGES)}")
    warnings.simplefilter("ignore")
    cases = [*fixtures(options.only), *architectures(options.only)]
    if options.exporter == "dynamo":
        cases = [case for case in cases if case.folder.name.endswith("-pt2")]
    total = sum((sweep(name, cases, options) for name in options.names or runtimes.PACKAGES), Counter[str]())
    return 0 if total["pass"] and total["pass"] + total["refused"] == total.total() else 1


if __name__ == "__main__":
    sys.exit(main())
