#!/usr/bin/env bash
# Installs SmartSearch, and runs every check. Arguments go to pytest, as in -m "not slow".
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install.sh
export PATH="$PWD/.venv/bin:$PATH"

ruff check .
ruff format --check .
mypy
lint-imports --no-cache
pytest "$@"
