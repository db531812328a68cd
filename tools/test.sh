#!/usr/bin/env bash
# Sets up this machine for the tests, then runs them. Arguments go to pytest.
# With none it leaves out the slow tests; `tools/test.sh tests` runs them all.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/setup.sh --dev
if (($# == 0)); then
  echo "Leaving out the slow tests. To run them too: tools/test.sh tests"
  set -- -m 'not slow'
fi
# The tests start hundreds of commands, and some environments forbid Python to cache.
.venv/bin/python -m compileall -q compiler_opt
exec .venv/bin/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile \
  --no-loadscope-reorder "$@"
