"""Starts the program. `judge.suture` is for a command that must succeed."""

import subprocess

import judge


def call(*args, timeout=300, **options):
    """The finished process, whatever its exit status, with its output as text."""
    command = [judge.program(), *map(str, args)]
    return subprocess.run(command, capture_output=True, errors="replace", timeout=timeout, **options)
