"""Teaches the tests' tiny models, and measures what they know."""

import torch
from transformers import AutoModelForCausalLM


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


def loss(model_folder, sequence):
    model = AutoModelForCausalLM.from_pretrained(model_folder)
    ids, mask = torch.tensor([sequence.ids]), torch.tensor([sequence.mask])
    return model(ids, labels=ids.masked_fill(mask == 0, -100)).loss.item()
