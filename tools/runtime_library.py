"""Print the path of the ONNX Runtime library that suture loads: the one in the environment's Python package."""

import sysconfig
from pathlib import Path

[LIBRARY] = Path(sysconfig.get_path("platlib"), "onnxruntime", "capi").glob("libonnxruntime.so.1.*")

if __name__ == "__main__":
    print(LIBRARY)
