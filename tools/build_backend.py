"""The hooks through which pip builds suture. ./dev does the work, so the Python that runs pip needs no packages."""

import os
import shutil
import subprocess
import sys
from pathlib import Path


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    # pip's isolation would hide the environment's packages from its own Python.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # pip's clone is gone after the build, and the cache serves only the folder that filled it.
    environment["CCACHE_DISABLE"] = "1"
    done = subprocess.run(["./dev", "wheel", sys.executable], env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(done.returncode)
    return Path(shutil.copy(done.stdout.splitlines()[-1], wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    raise UnsupportedOperation("suture has no source archive. Install it from its git URL, or run ./dev wheel.")


class UnsupportedOperation(Exception):
    """The name by which a frontend learns that it should build the wheel directly."""
