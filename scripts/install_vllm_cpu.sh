#!/usr/bin/env bash
# Puts the pinned vLLM into .venv/vllm, for `scripts/test.sh -m vllm` on a machine with no GPU.
# Its kernels are left out, and so is all that it would install for them.
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install.sh
target=.venv/vllm
pip=(.venv/bin/python -m pip --quiet --disable-pip-version-check)
server=(
  anthropic apache-tvm-ffi blake3 cbor2 compressed-tensors docstring-parser fastapi httptools ijson
  llguidance loguru mistral-common model-hosting-container-standards openai-harmony
  partial-json-parser prometheus-fastapi-instrumentator pybase64 pycountry pydantic-extra-types
  python-json-logger sentencepiece setproctitle supervisor tiktoken torchvision uvloop watchfiles
  xgrammar
)
rm -rf "$target"
"${pip[@]}" install --no-deps --no-compile --constraint constraints/gpu.txt --target "$target" vllm "${server[@]}"
find "$target/vllm" "$target/torchvision" -name '*.so' -delete
# vLLM imports torchvision for a model that reads images. This module of it needs the kernels.
: >"$target/torchvision/_meta_registrations.py"
