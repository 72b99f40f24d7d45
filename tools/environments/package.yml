# Building the Python package and its wheel.
channels:
  - conda-forge
dependencies:
  - auditwheel=6
  - nanobind=2.12
  - patchelf=0.19
  - pyproject-metadata=0.12
  - wheel=0.48
