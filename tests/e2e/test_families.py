"""One tiny model of each family, from its template to its export. `docs/models.md` shows them."""

import asyncio
import json
import math
import os
import shutil
import subprocess
import sys
from itertools import compress
from pathlib import Path

import msgspec
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from smartsearch.agent import Model, template_faults
from smartsearch.llm import Hardware, SamplingRequest, model_shape
from smartsearch.llm._checkpoints import trained_class
from smartsearch.llm._local.decoder import Decoder, Generation, has_ended
from smartsearch.records import Note
from smartsearch.runs._stored import write_json
from smartsearch.train import _jobs as jobs
from smartsearch.train import _trl_trainers as trl_trainers
from smartsearch.train._adapters import keep_adapter_alone, merge
from smartsearch.train._ray_guard import LOOPBACK
from smartsearch.train._trl import DpoExample, SftExample

from support.commands import PYTHONPATH
from support.families import FAMILIES, PROCESSOR_FILE, ROWS
from support.records import FILM, PILOT, POET, QUESTION, searched, trajectory

EXACT = Hardware(precision="fp32")
SOLVED = trajectory(searched("tide", FILM), searched("Ada Moss", POET), answer="Elmford")
MISLED = trajectory(searched("tide", FILM), searched("Moss", PILOT), answer="Oakby")
RANK = 4
MANUAL = Path(__file__).parents[2] / "docs/models.md"


@pytest.fixture(scope="module")
def folders(untrained_model, tmp_path_factory):
    return {
        f.name: f.save(tmp_path_factory.mktemp(f.architecture), untrained_model) for f in FAMILIES
    }


@pytest.fixture(scope="module", params=FAMILIES, ids=lambda family: family.name)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def model(family, folders):
    return Model(folders[family.name], EXACT)


@pytest.fixture(scope="module")
def native(model):
    return Model(model.path, EXACT, protocol="native")


@pytest.fixture(scope="module")
def sampler(model):
    return model.load_sampler()


@torch.no_grad()
def plain_logprobs(family, folder, *rows):
    """For each row, the log-prob of every token but the first, by transformers alone."""
    network = family.auto_class.from_pretrained(folder, dtype=torch.float32)
    tables = (network(torch.tensor([ids])).logits[0].log_softmax(-1) for ids in rows)
    return [t[range(len(ids) - 1), ids[1:]].tolist() for t, ids in zip(tables, rows, strict=True)]


def close_to(rows):
    return [pytest.approx(row, abs=1e-4) for row in rows]


def test_decoding_equals_a_plain_forward_pass(family, model, sampler):
    requests = [SamplingRequest(tuple(row), 8, temperature=1.0) for row in ROWS]

    async def sample_together():
        return await asyncio.gather(*map(sampler.sample, requests))

    samples = asyncio.run(sample_together())
    for row, sample in zip(ROWS, samples, strict=True):
        (expected,) = plain_logprobs(family, model.path, [*row, *sample.ids])
        assert sample.logprobs == pytest.approx(expected[len(row) - 1 :], abs=1e-4)


def test_a_turn_ends_at_the_templates_token_or_at_the_end_of_text(family, model):
    tokenizer = model.tokenizer
    assert tokenizer.decode([tokenizer.end_of_turn]) == family.end_of_turn
    for ending in (family.end_of_turn, tokenizer.pretrained.eos_token):
        ids = tokenizer.encode(f"Yes{ending}")
        assert has_ended(Generation(SamplingRequest((5,), 100), list(ids)), tokenizer)
        assert tokenizer.decode_turn(ids) == ("Yes", True)


@pytest.mark.parametrize("protocol", ["smartsearch", "search_r1", "native"])
def test_instructions_replies_and_notes_survive_and_only_turns_are_trained(family, model, protocol):
    model = Model(model.path, protocol=protocol)
    assert list(template_faults(model)) == []
    note = "Think inside <think></think>, and answer."
    noted = trajectory(*SOLVED.steps[:2], Note(note), answer="Elmford")
    sequences = model.renderer.training_sequences(noted)
    whole = model.tokenizer.decode(sequences[-1].ids)
    instructions = model.spec.instructions.replace("{question}", QUESTION.text).strip()
    read = [instructions, QUESTION.text, FILM.text, POET.text, note]
    assert [part for part in read if part not in whole] == []
    assert whole.count("<think>\n<think>") == (family.name == "Qwen3.5" and protocol == "search_r1")
    trained = "".join(model.tokenizer.decode(list(compress(s.ids, s.mask))) for s in sequences)
    assert [part for part in read if part in trained] == []
    assert all(part in trained for part in ("tide", "Ada Moss", "Elmford"))
    assert trained.endswith(f"</answer>{family.end_of_turn}")


def test_a_server_prompts_and_stops_an_export_as_training_did(family, model, native, tmp_path):
    call = {"type": "function", "function": {"name": "search", "arguments": {"query": "tide"}}}
    messages = [
        {"role": "user", "content": QUESTION.text},
        {
            "role": "assistant",
            "content": "",
            "reasoning_content": "I need more.",
            "tool_calls": [call],
        },
        {"role": "tool", "content": FILM.contents},
    ]
    shown = trajectory(searched("tide", FILM))
    for renderer in (model.renderer, native.renderer):
        if renderer is native.renderer and not renderer._has_reasoning:
            del messages[1]["reasoning_content"]  # It was taught to write none.
        GenerationConfig.from_pretrained(model.path).save_pretrained(tmp_path)
        renderer.save(tmp_path)
        served = AutoTokenizer.from_pretrained(tmp_path)
        prompt = served.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        assert prompt == model.tokenizer.decode(renderer.context(shown).ids)
        ends = torch.tensor(GenerationConfig.from_pretrained(tmp_path).eos_token_id)
        assert family.end_of_turn in served.convert_ids_to_tokens(ends.flatten())


def train_one_step(model, example, folder, preference=None):
    """Returns the figures that the trainer logged."""
    settings = jobs.TrainSettings(learning_rate=1e-3, epochs=1, batch_size=1)
    watch = jobs.MonitoringSettings(tensorboard=False)
    write_json(folder / jobs.JOB, jobs.TrlJob(model.path, settings, EXACT, watch, 0, 1, preference))
    (folder / jobs.EXAMPLES).write_bytes(msgspec.json.encode(example))
    trl_trainers.train_and_export(folder)
    return jobs.read_history(folder)[0]["data"]


def trained_logprobs(family, folder, sequence):
    (logprobs,) = plain_logprobs(family, folder, sequence.ids)
    return list(compress(logprobs, sequence.mask[1:]))


@pytest.fixture
def _quick_exports(monkeypatch):
    """Collecting the garbage of a whole test session would take longer than a step."""
    monkeypatch.setattr(trl_trainers, "release_memory", lambda: None)


@pytest.mark.usefixtures("_quick_exports")
def test_a_step_of_sft_has_the_models_own_loss_and_exports(family, model, tmp_path):
    (sequence,) = model.renderer.training_sequences(SOLVED)
    logged = train_one_step(model, SftExample.of(sequence), tmp_path)
    before = trained_logprobs(family, model.path, sequence)
    assert logged["loss"] == pytest.approx(-sum(before) / len(before), abs=1e-3)
    assert sum(trained_logprobs(family, tmp_path / jobs.EXPORT, sequence)) > sum(before)
    assert (tmp_path / jobs.EXPORT / PROCESSOR_FILE).exists() == bool(family.vision)


@pytest.mark.usefixtures("_quick_exports")
def test_a_step_of_dpo_has_the_models_own_logprobs_and_exports(family, model, tmp_path):
    chosen, rejected = (model.renderer.training_sequences(t)[0] for t in (SOLVED, MISLED))
    logged = train_one_step(model, DpoExample.of(chosen, rejected), tmp_path, jobs.Preference(1, 4))

    def scores(folder):
        return [sum(trained_logprobs(family, folder, side)) for side in (chosen, rejected)]

    before, after = scores(model.path), scores(tmp_path / jobs.EXPORT)
    assert [logged["logps/chosen"], logged["logps/rejected"]] == pytest.approx(before, abs=0.01)
    assert logged["loss"] == pytest.approx(math.log(2), abs=1e-3)
    assert after[0] - after[1] > before[0] - before[1]
    assert (tmp_path / jobs.EXPORT / PROCESSOR_FILE).exists() == bool(family.vision)


def train_with_verl(root, tasks):
    """Has verl's engine do each task, in a folder of that name."""
    listed = [{"folder": str(root / name), **task} for name, task in tasks.items()]
    (root / "tasks.json").write_text(json.dumps(listed))
    variables = {
        "PYTHONPATH": PYTHONPATH,
        "VERL_PLATFORM": "cpu",
        "VERL_USE_EXTERNAL_MODULES": "smartsearch.train._verl_plugin.cpu_platform",
        "GLOO_SOCKET_IFNAME": LOOPBACK,
    }
    command = [sys.executable, "-m", "support.verl_engine", root / "tasks.json"]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-5000:]


@pytest.fixture(scope="module")
def by_verl(folders, tmp_path_factory):
    root = tmp_path_factory.mktemp("verl")
    # Families of one architecture differ only in their templates, which verl never applies.
    models = {family.architecture: str(folders[family.name]) for family in FAMILIES}
    step = {"models": models, "steps": 1, "learning_rate": 1e-2, "precision": "fp32", "plugins": []}
    train_with_verl(root, {"whole": {**step, "rank": 0}, "adapter": {**step, "rank": RANK}})
    return root


def read_result(checkpoint):
    result = torch.load(f"{checkpoint}.pt")
    assert "error" not in result, result["error"]
    return result


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["whole", "adapter"])
def test_a_step_of_verl_reaches_the_sampler_and_the_export(
    family, folders, by_verl, kind, tmp_path
):
    *_, base = (str(folders[f.name]) for f in FAMILIES if f.architecture == family.architecture)
    checkpoint = by_verl / kind / family.architecture
    result = read_result(checkpoint)
    assert result["logprobs before"] == close_to(plain_logprobs(family, base, *ROWS))
    assert sum(result["logprobs"][0]) > sum(result["logprobs before"][0]) + 0.01

    async def sync_and_score():
        sampler = Model(base, EXACT).load_sampler(trained_class(base))
        if kind == "adapter":
            await sampler.load_adapter(result["sent"], scale=2)
        else:
            await sampler.load_weights(result["sent"])
        return [await sampler.prompt_logprobs(tuple(row)) for row in ROWS]

    assert asyncio.run(sync_and_score()) == close_to(result["logprobs"])
    export = shutil.copytree(checkpoint / "huggingface", tmp_path / "saved")
    if kind == "adapter":
        keep_adapter_alone(export, RANK)
        merge(base, export, tmp_path / "merged")
        export = tmp_path / "merged"
    assert plain_logprobs(family, export, *ROWS) == close_to(result["logprobs"])


@pytest.mark.slow
def test_rls_adapter_trains_as_in_fp32_beside_bf16_base_weights(folders, tmp_path):
    # Published weights are in bf16, which so loses nothing of them.
    base = shutil.copytree(folders["Qwen2.5"], tmp_path / "base")
    AutoModelForCausalLM.from_pretrained(folders["Qwen2.5"], dtype="bfloat16").save_pretrained(base)
    steps = {"models": {"qwen2": str(base)}, "steps": 4, "learning_rate": 1e-5, "rank": RANK}
    plugin = "smartsearch.train._verl_plugin.frozen_in_bf16"
    tasks = {
        "fp32": {**steps, "precision": "fp32", "plugins": []},
        "bf16": {**steps, "precision": "bf16", "plugins": [plugin]},  # A plugin stays loaded.
    }
    train_with_verl(tmp_path, tasks)
    exact, mixed = (read_result(tmp_path / name / "qwen2") for name in ("fp32", "bf16"))
    assert (mixed["frozen"], mixed["buffers"]) == ({"torch.bfloat16"}, {"torch.float32"})

    def change(result, half):
        names = [name for name in result["sent"] if half in name]
        return torch.cat([(result["sent"][n] - result["sent before"][n]).flatten() for n in names])

    for half in ("lora_A", "lora_B"):
        assert (change(mixed, half) != 0).float().mean() > 0.99
        assert torch.cosine_similarity(change(mixed, half), change(exact, half), dim=0) > 0.95
        assert 0.95 < change(mixed, half).norm() / change(exact, half).norm() < 1.05


def test_the_manual_has_the_familys_row(family, model, native, sampler):
    renderer = native.renderer
    syntax = "XML" if renderer.vllm_parser == "qwen3_coder" else "JSON"
    cells = [
        family.name,
        f"`{model.tokenizer.decode([model.tokenizer.end_of_turn])}`".replace("|", r"\|"),
        "in batches" if isinstance(sampler._decoder, Decoder) else "one at a time",
        f"{syntax}, added by us" if renderer._adapter else syntax,
        "yes" if renderer._has_reasoning else "no",
        f"`{renderer.vllm_parser}`",
        "refused" if model_shape(model.path).rescales_logits else "allowed",
    ]
    assert f"| {' | '.join(cells)} |" in MANUAL.read_text().splitlines()
