"""Tiny models of the real architectures, with a byte-level tokenizer trained on the spot."""

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from smartsearch.agent import tags
from smartsearch.data.world import generate_world
from smartsearch.records.trajectory import Observation, ToolCall, Turn

CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def save_tiny_model(folder, architecture="llama", extra_logits=0, seed=0):
    tokenizer = _train_tokenizer()
    config = AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer) + extra_logits,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=4096,
        tie_word_embeddings=True,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def _train_tokenizer():
    world = generate_world(0, 100, 0, 2, 0.5, 1)
    texts = [tags.write_results(Observation((page,))) for page in world.pages]
    for question in world.train:
        search = Turn("I need the director.", (ToolCall.search(question.text),))
        answer = Turn("I have the answer.", answer="Yes")
        texts += [tags.write_turn(search), tags.write_turn(answer), "Yes", "No"]
    bpe = ByteLevelBPETokenizer()
    specials = ["<|pad|>", "<|im_start|>", "<|im_end|>"]
    bpe.train_from_iterator(texts, vocab_size=900, special_tokens=specials, show_progress=False)
    return PreTrainedTokenizerFast(
        tokenizer_object=bpe._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|pad|>",
        chat_template=CHAT_TEMPLATE,
    )


def fit(model_folder, sequences, out, steps=200):
    """Teaches a tiny model a few sequences by heart."""
    model = AutoModelForCausalLM.from_pretrained(model_folder)
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad([torch.tensor(s.ids) for s in sequences], batch_first=True)
    mask = pad([torch.tensor(s.mask) for s in sequences], batch_first=True)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        model(ids, labels=ids.masked_fill(mask == 0, -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(out)
    return out
