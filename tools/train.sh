#!/usr/bin/env bash
# Sets up this machine, then trains: on the examples, unless flags say otherwise.
set -euo pipefail
tools=$(dirname "$0")
"$tools/setup.sh"
exec "$tools/../.venv/bin/python" -m compiler_opt.rl.train_locally \
  --gin_files=ppo_nn_agent.gin "$@"
