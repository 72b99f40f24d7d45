"""The user's own PyTorch in the part of libtorch, where there is no program suture-torch.

`python -m suture._torch` takes that program's command line. The engine decides everything, and asks these modules only
what `src/torchscript/helper/torch.hpp` lists.
"""

import sys


def helper_command() -> list[str]:
    """Starts the helper so that it finds the same suture and the same torch as this process does."""
    return [sys.executable, "-c", f"import sys; sys.path[:] = {list(map(str, sys.path))!a}; import {__name__}.__main__"]
