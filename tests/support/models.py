"""Teaches the tests' tiny models, and measures what they know."""

from collections import Counter

import torch
from transformers import AutoModelForCausalLM


def _masked_loss(model, sequences):
    """A sequence that comes again is read once, and weighs as much as all its copies."""
    copies = Counter((tuple(s.ids), tuple(s.mask)) for s in sequences)
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad([torch.tensor(ids) for ids, _ in copies], batch_first=True)
    weights = pad([n * torch.tensor(mask[1:]) for (_, mask), n in copies.items()], batch_first=True)
    trained = weights > 0
    logits = model(ids[:, :-1]).logits[trained]
    losses = torch.nn.functional.cross_entropy(logits, ids[:, 1:][trained], reduction="none")
    return (losses * weights[trained]).sum() / weights.sum()


def fit(model_folder, sequences, out, steps=200):
    """Teaches a tiny model a few sequences by heart."""
    model = AutoModelForCausalLM.from_pretrained(model_folder)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, total_steps=steps)
    for _ in range(steps):
        _masked_loss(model, sequences).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(out)
    return out


def loss(model_folder, *sequences):
    """In fp32, since stages export different types, and a loss in bf16 has only three digits."""
    model = AutoModelForCausalLM.from_pretrained(model_folder, dtype=torch.float32)
    return _masked_loss(model, sequences).item()
