"""Runs the edits that trade precision for size, which may take data and a long time."""

import sys
from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from suture import _core
from suture._reports import Report, report_of
from suture._samples import Samples, sample_files

Progress: TypeAlias = Callable[[str, int, int], None]


def edit_with_data(
    model: _core.Model, edit: Any, options: _core.WriteOptions, data: Samples, progress: Progress | None, **floors: Any
) -> Report:
    reports = []
    with TemporaryDirectory() as folder:
        options.verification.data = sample_files(data, folder)
        for name, floor in floors.items():
            setattr(options.verification, name, floor)
        _core.with_progress(progress or _show, lambda: reports.append(_core.edit(model, edit, options, {})))
    return report_of(reports[0])


def _show(work: str, done: int, total: int) -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        line = f"suture: {work} {done} of {total}"
        print(line if done < total else " " * len(line), end="\r", file=sys.stderr, flush=True)
