# The linters. `make lint` installs them into .deps/lint.
name: rectifier-lint
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22=22.1  # for its built-in headers
  - clang-tools=22.1
  - python=3.11
  - ruff=0.16
  - mypy=2.3
