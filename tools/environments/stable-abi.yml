# A second environment, only for the headers of the oldest Python whose stable ABI nanobind supports.
channels:
  - conda-forge
dependencies:
  - python=3.12
