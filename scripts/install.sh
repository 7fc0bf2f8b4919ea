#!/usr/bin/env bash
# Makes .venv and installs the pinned versions. It does nothing when they are there already.
set -euo pipefail
cd "$(dirname "$0")/.."

python=.venv/bin/python
stamp=.venv/installed
# cpu or gpu. A .venv that install_gpu.sh made stays one for GPUs.
platform="${1:-$(cut -d ' ' -f 1 "$stamp" 2>/dev/null | grep -x gpu || echo cpu)}"
wanted="$platform $PWD $(cat pyproject.toml "constraints/$platform.txt" | cksum)"
if [ -x "$python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ]; then
  exit 0
fi

is_suitable() {
  "$1" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null
}

make_venv() {
  for candidate in python3.11 python3.12 python3 python; do
    if is_suitable "$candidate" && "$candidate" -m venv --clear .venv; then
      return
    fi
  done
  if command -v uv >/dev/null; then
    uv venv --clear --seed --python '>=3.11,<3.13' .venv
    return
  fi
  echo "SmartSearch needs Python 3.11 or 3.12, with its venv module, and found neither." >&2
  echo "Install uv, which fetches one (pip install uv, or brew install uv), and run this again." >&2
  exit 1
}

pip_install() {
  "$python" -m pip install --quiet --no-compile --disable-pip-version-check "$@"
}

if ! is_suitable "$python" || ! "$python" -m pip --version >/dev/null 2>&1; then
  make_venv
fi
echo "Installing into .venv. This takes a few minutes, once." >&2

# On Linux the default PyTorch brings several GB of CUDA. A mirror of your own is asked first.
if [ "$platform $(uname)" = "cpu Linux" ] && ! nvidia-smi >/dev/null 2>&1; then
  torch="$(grep '^torch==' constraints/cpu.txt)+cpu"
  pip_install --no-deps "$torch" 2>/dev/null ||
    pip_install --no-deps "$torch" --index-url https://download.pytorch.org/whl/cpu
fi
extras=dev
[ "$platform" = cpu ] || extras=dev,gpu
pip_install --constraint "constraints/$platform.txt" --editable ".[$extras]"
# pip would compile on one core, and never our own packages. Some files of others are not Python 3.
"$python" -m compileall -qq -j 0 -x '/tests/' .venv/lib smartsearch judge rewriter reporting stages >/dev/null 2>&1 || true
echo "$wanted" >"$stamp"
