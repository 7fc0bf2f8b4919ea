"""Teaches the tests' tiny models, and measures what they know."""

import torch
from transformers import AutoModelForCausalLM


def _masked_loss(model, sequences):
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad([torch.tensor(s.ids) for s in sequences], batch_first=True)
    mask = pad([torch.tensor(s.mask) for s in sequences], batch_first=True)
    return model(ids, labels=ids.masked_fill(mask == 0, -100)).loss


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


def loss(model_folder, sequence):
    return _masked_loss(AutoModelForCausalLM.from_pretrained(model_folder), [sequence]).item()
