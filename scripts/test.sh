#!/usr/bin/env bash
# Installs SmartSearch, and runs every check. Arguments go to pytest, as in -m soak.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install.sh
export PATH="$PWD/.venv/bin:$PATH"

ruff check .
ruff format --check .
lint-imports --no-cache
mypy & types=$!  # It uses one core alone.
trap 'kill "$types" 2>/dev/null || true' EXIT
# The models are tiny, and most of the time goes to imports, so two processes beat two threads.
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder "$@"
wait "$types"
