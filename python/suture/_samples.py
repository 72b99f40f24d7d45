"""Sets of inputs, to verify or to calibrate with."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from suture._paths import Path, native_path

Sample: TypeAlias = Path | Mapping[str, ArrayLike]
Samples: TypeAlias = Sample | Iterable[Sample]


def sample_files(data: Samples, folder: str) -> list[str]:
    """The path of each. Those that are only in memory are saved in `folder`."""
    samples: Iterable[Any] = [data] if isinstance(data, str | os.PathLike | Mapping) else data
    return [_sample_file(each, f"{folder}/data{number}.npz") for number, each in enumerate(samples)]


def _sample_file(sample: Sample, spare: str) -> str:
    if not isinstance(sample, Mapping):
        return native_path(sample)
    arrays: dict[str, Any] = dict(sample)
    np.savez(spare, **arrays)
    return native_path(spare)
