#!/usr/bin/env bash
# Sets up this machine for the tests, then runs them. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh --dev
# The tests start hundreds of commands, and some environments forbid Python to cache.
.venv/bin/python -m compileall -q compiler_opt
exec .venv/bin/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile \
  --no-loadscope-reorder "$@"
