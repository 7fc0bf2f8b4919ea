"""Tokenizers with the real chat templates of other models, which TRL ships."""

from importlib.util import find_spec
from pathlib import Path

from huggingface_hub import hf_hub_download
from transformers import AutoTokenizer

from smartsearch.llm import Tokenizer

_QWEN = ("<|im_end|>", ["<tool_call>", "</tool_call>"])
_QWEN3 = ("<|im_end|>", [*_QWEN[1], "<think>", "</think>", "<tool_response>", "</tool_response>"])
_LLAMA = ("<|eot_id|>", ["<|start_header_id|>", "<|end_header_id|>"])
STYLES = {
    "qwen2_5": _QWEN,
    "qwen3": _QWEN3,
    "qwen3_thinking_2507": _QWEN3,
    "qwen3_5_think": _QWEN3,
    "llama3_1": _LLAMA,
    "smollm2": ("<|im_end|>", []),
}


def read_template(name):
    """The chat template of a model on the hub, or the one that TRL ships under this name."""
    if "/" in name:
        return Path(hf_hub_download(name, "chat_template.jinja")).read_text()
    shipped = Path(find_spec("trl").origin).with_name("chat_templates")
    return (shipped / f"{name}.jinja").read_text()


def styled(model, style, folder):
    """The tokenizer of `model`, with that template and its tokens."""
    end, added = STYLES.get(style, _QWEN3)
    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_special_tokens({"eos_token": end, "bos_token": "<|begin_of_text|>"})
    tokenizer.add_tokens(added)
    tokenizer.chat_template = read_template(style)
    tokenizer.save_pretrained(folder)
    return Tokenizer(str(folder))
