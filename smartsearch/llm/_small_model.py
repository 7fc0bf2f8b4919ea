"""The open model that works on this machine when the user names no model and no endpoint."""

from typing import Any

SMALL_MODEL = "HuggingFaceTB/SmolLM3-3B"
# Its keys of `conf/llm.yaml`. Thinking would take minutes for each reply on a CPU.
SMALL_MODEL_SETTINGS: dict[str, Any] = {
    "model": SMALL_MODEL,
    "extra_body": {"chat_template_kwargs": {"enable_thinking": False}},
}
