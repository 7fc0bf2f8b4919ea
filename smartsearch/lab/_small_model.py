"""An untrained model of a real architecture, with a tokenizer for the generated world."""

from collections.abc import Iterable
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer, Regex, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from smartsearch.agent import _tags as tags
from smartsearch.lab._world import generate_world
from smartsearch.records import Observation, ToolCall, Turn

# ChatML, with a system message of its own where none is given, as Qwen's template has.
_CHAT_TEMPLATE = (
    "{% if messages[0].role != 'system' %}<|im_start|>system\nBe of help.<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save_small_model(
    folder: Path,
    architecture: str = "llama",
    extra_logits: int = 0,
    width: int = 64,
    layers: int = 2,
    seed: int = 0,
    tokenizer: PreTrainedTokenizerFast | None = None,
    spread: float = 0.02,
) -> Path:
    """Save a model with random weights, whose standard deviation is `spread`, and its tokenizer.

    `extra_logits` have no entry in the tokenizer, like some of Qwen's.
    """
    tokenizer = tokenizer or train_tokenizer(_sample_texts(), 900)
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer) + extra_logits,
        hidden_size=width,
        intermediate_size=2 * width,
        num_hidden_layers=layers,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=4096,
        initializer_range=spread,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def train_tokenizer(texts: Iterable[str], size: int, units: str = "") -> PreTrainedTokenizerFast:
    """Train byte-level BPE. Text is first cut around matches of `units`, or else at spaces."""
    bpe = ByteLevelBPETokenizer()
    if units:
        bpe.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(units), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
    specials = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    bpe.train_from_iterator(texts, vocab_size=size, special_tokens=specials, show_progress=False)
    return PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=_CHAT_TEMPLATE,
    )


def _sample_texts() -> list[str]:
    world = generate_world(0, 100, 0, 2, 0.5, 1)
    texts = [tags.write_results(Observation((page,))) for page in world.pages]
    for question in world.train:
        search = Turn("I need the director.", (ToolCall.search(question.text),))
        answer = Turn("I have the answer.", answer="Yes")
        texts += [tags.write_turn(search), tags.write_turn(answer), "Yes", "No"]
    return texts
