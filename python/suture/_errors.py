"""The exceptions. A message says what went wrong, where, and what to do next."""

from suture import _core
from suture._advice import in_terms_of_python
from suture._reports import Report, report_of


class Error(Exception):
    """A failure that the user can act on. `report` has the faults and notes that were found up to then."""

    status = 1
    """What the program would exit with."""

    def __init__(self, message: str = "", report: Report | None = None) -> None:
        super().__init__(message)
        self.report = report or Report()


class ModelError(Error):
    """The model has problems that remain."""


class UsageError(Error, ValueError):
    """Wrong usage, a bad rule, or an edit that cannot be made."""

    status = 2


class FileError(Error, OSError):
    """A file cannot be read or written."""

    status = 3


class StaleHandleError(UsageError):
    """The node or value has been removed from its model."""


class Decline(ModelError):
    """A rule's function gives up on one match, for this reason."""


def from_native(type_name: str, message: str, report: _core.Report) -> Error:
    error: Error = globals()[type_name](in_terms_of_python(message), report_of(report))
    return error
