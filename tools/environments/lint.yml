# The formatters and the linters.
channels:
  - conda-forge
dependencies:
  - clang-tools=22.1.0
  - mypy=2.3
  - ruff=0.16
