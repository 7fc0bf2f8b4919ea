"""The table of model families, and a tiny random model of each with its real chat template."""

from dataclasses import dataclass, field

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoTokenizer,
)

from support.templates import read_template

PROCESSOR_FILE = "preprocessor_config.json"
ROWS = [list(range(10, 40)), list(range(50, 70))]  # Their lengths differ, so that one is padded.
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 4096,
    "initializer_range": 0.1,  # With less, every token would be about as likely as any other.
    "tie_word_embeddings": True,
}


@dataclass(frozen=True)
class Family:
    """A family of models. `tokens` are those of its vocabulary that matter to its template."""

    name: str
    architecture: str
    template: str
    end_of_turn: str
    tokens: str
    end_of_text: str | None = None
    settings: dict = field(default_factory=dict)
    vision: dict | None = None

    @property
    def auto_class(self):
        return AutoModelForImageTextToText if self.vision else AutoModelForCausalLM

    def save(self, folder, tokenizer_folder):
        """Saves a model, whose tokenizer is the given one with this family's tokens added."""
        tokenizer = AutoTokenizer.from_pretrained(tokenizer_folder)
        end_of_text = self.end_of_text or self.end_of_turn
        tokenizer.add_special_tokens({"eos_token": end_of_text, "bos_token": "<bos>"})
        tokenizer.add_tokens([self.end_of_turn, *self.tokens.split()])
        tokenizer.chat_template = read_template(self.template)
        tokenizer.save_pretrained(folder)
        roles = ("pad_token_id", "bos_token_id", "eos_token_id")
        ids = {role: getattr(tokenizer, role) for role in roles}
        settings = {"vocab_size": len(tokenizer), **_SIZES, **ids, **self.settings}
        if self.vision:
            settings = {"text_config": settings, "vision_config": self.vision}
            settings["tie_word_embeddings"] = True
            (folder / PROCESSOR_FILE).write_text("{}")
        torch.manual_seed(0)
        config = AutoConfig.for_model(self.architecture, **settings)
        self.auto_class.from_config(config).save_pretrained(folder)
        return folder


_CALLS = "<tool_call> </tool_call>"
_THINKING = f"{_CALLS} <tool_response> </tool_response> <think> </think>"
_TOWER = {"hidden_size": 16, "intermediate_size": 16}
_QWEN3_5 = {
    "settings": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    },
    "vision": {**_TOWER, "depth": 1, "num_heads": 2, "out_hidden_size": 32},
}
_GEMMA3 = {
    "end_of_text": "<eos>",
    "settings": {"sliding_window": 8, "layer_types": ["sliding_attention", "full_attention"]},
    "vision": {**_TOWER, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32},
}
_GRANITE = {
    "layer_types": ["attention", "attention"],
    "position_embedding_type": "rope",
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 32,
    "mamba_n_heads": 4,
    "logits_scaling": 4,
    "embedding_multiplier": 12,
    "attention_multiplier": 0.125,
    "residual_multiplier": 0.263,
}
FAMILIES = [
    Family("Qwen2.5", "qwen2", "qwen2_5", "<|im_end|>", _CALLS),
    Family("Qwen3", "qwen3", "qwen3", "<|im_end|>", _THINKING),
    Family("Qwen3.5", "qwen3_5", "qwen3_5_think", "<|im_end|>", _THINKING, **_QWEN3_5),
    Family("Qwen3.5, small", "qwen3_5", "qwen3_5_nothink", "<|im_end|>", _THINKING, **_QWEN3_5),
    Family("Llama 3", "llama", "llama3_2", "<|eot_id|>", "<|start_header_id|> <|end_header_id|>"),
    Family("Gemma 3", "gemma3", "gemma3", "<end_of_turn>", "<start_of_turn>", **_GEMMA3),
    Family("Phi-4", "phi3", "phi4", "<|im_end|>", "<|im_sep|>"),
    Family(
        "Phi-4-mini",
        "phi3",
        "phi4_mini",
        "<|end|>",
        "<|system|> <|user|> <|assistant|>",
        end_of_text="<|endoftext|>",
        settings={"partial_rotary_factor": 0.75},
    ),
    Family(
        "Granite 4",
        "granitemoehybrid",
        "ibm-granite/granite-4.0-350m",
        "<|end_of_text|>",
        f"{_THINKING} <|start_of_role|> <|end_of_role|>",
        settings=_GRANITE,
    ),
    Family(
        "SmolLM3",
        "smollm3",
        "HuggingFaceTB/SmolLM3-3B",
        "<|im_end|>",
        _THINKING,
        settings={"no_rope_layers": [1, 0]},
    ),
]
