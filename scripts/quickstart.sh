#!/usr/bin/env bash
# Installs SmartSearch, and runs all three stages on a CPU. Arguments go to Hydra, as in seed=1.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
"$root/scripts/install.sh"

case " $* " in
  *" +exp="*) ;;
  *) set -- "$@" +exp=quickstart ;;
esac
exec "$root/.venv/bin/python" -m stages.pipeline "$@"
