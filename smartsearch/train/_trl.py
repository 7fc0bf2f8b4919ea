"""SFT, DPO and a cross-encoder's fine-tuning. TRL is imported by the child process alone."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import Struct

from smartsearch.agent import Model, TokenSequence
from smartsearch.base import say
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.base._parts import Part
from smartsearch.llm import Hardware
from smartsearch.llm._checkpoints import model_key
from smartsearch.runs._stored import write_json, write_json_lines
from smartsearch.train import _jobs as jobs
from smartsearch.train import _trl_settings as trl_settings
from smartsearch.train._launch import Destination, supervise, train_model

_IGNORED = -100  # transformers computes no loss at this label.


class SftExample(Struct, frozen=True):
    input_ids: list[int]
    labels: list[int]

    @classmethod
    def of(cls, sequence: TokenSequence) -> "SftExample":
        pairs = zip(sequence.ids, sequence.mask, strict=True)
        return cls(sequence.ids, [token if trained else _IGNORED for token, trained in pairs])


class DpoExample(Struct, frozen=True):
    """A pair's token ids, with masks that start at the fork."""

    chosen_ids: list[int]
    chosen_mask: list[int]
    rejected_ids: list[int]
    rejected_mask: list[int]

    @classmethod
    def of(cls, chosen: TokenSequence, rejected: TokenSequence) -> "DpoExample":
        fork = chosen.fork or rejected.fork or 0
        prefix = [0] * fork
        return cls(
            chosen.ids, prefix + chosen.mask[fork:], rejected.ids, prefix + rejected.mask[fork:]
        )


class EncoderExample(Struct, frozen=True):
    """A round for a cross-encoder. It is `useful` if any one passage is, in that context."""

    context: str
    passages: list[str]
    useful: bool


@dataclass(frozen=True)
class TrlTraining(Part):
    """All that shapes the weights of SFT, or of DPO if there is a `preference`."""

    model: Model
    examples: Sequence[Struct]
    settings: jobs.TrainSettings
    seed: int
    lora_rank: int
    preference: jobs.Preference | None


def sft(
    model: Model,
    sequences: Iterable[TokenSequence],
    folder: str | Path | Destination,
    settings: jobs.TrainSettings | None = None,
    seed: int = 0,
    lora_rank: int = 0,
) -> Model:
    """Fine-tune on the tokens whose mask is 1, into `folder/model`. A rerun resumes.

    With a `lora_rank` it trains an adapter, and merges it.
    """
    examples = [SftExample.of(sequence) for sequence in sequences]
    settings = settings or jobs.TrainSettings()
    training = TrlTraining(model, examples, settings, seed, lora_rank, preference=None)
    return _train(training, Destination.of(folder))


def dpo(
    model: Model,
    pairs: Iterable[tuple[TokenSequence, TokenSequence]],
    folder: str | Path | Destination,
    settings: jobs.TrainSettings | None = None,
    beta: float = 0.1,
    lora_rank: int = 8,
    seed: int = 0,
    likelihood: float = 0.0,
) -> Model:
    """Train a merged adapter to prefer the first of each pair. The loss starts at the fork.

    `likelihood` weighs SFT's loss on the first, which DPO alone may make less likely.
    """
    examples = [DpoExample.of(chosen, rejected) for chosen, rejected in pairs]
    preference = jobs.Preference(beta, lora_rank, likelihood)
    settings = settings or jobs.TrainSettings(batch_size=32, max_tokens=10_000)
    training = TrlTraining(model, examples, settings, seed, lora_rank=0, preference=preference)
    return _train(training, Destination.of(folder))


def fit_encoder(
    model: str,
    readings: Sequence[EncoderExample],
    output: Destination,
    settings: jobs.TrainSettings,
    hardware: Hardware,
    seed: int,
) -> Path:
    """Fine-tune a cross-encoder, and return its folder. Both classes weigh the same in all."""
    useful = sum(reading.useful for reading in readings)
    weight = (len(readings) - useful) / useful
    steps = _steps(settings, readings)
    job = jobs.TrlJob(model, settings, hardware, output.watch, seed, steps, useful_weight=weight)
    inputs = (model_key(model), readings, settings.cache_key, seed)
    trained = train_model(output, inputs, partial(_run, job, readings, output))
    say(jobs.describe_change(output.training, "loss", "Loss"))
    return trained


def _steps(settings: jobs.TrainSettings, examples: Sequence[Struct]) -> int:
    return settings.epochs * math.ceil(len(examples) / settings.batch_size)


def _run(job: jobs.TrlJob, examples: Sequence[Struct], output: Destination, folder: Path) -> None:
    write_json(folder / jobs.JOB, job)
    write_json_lines(folder / jobs.EXAMPLES, examples)
    command, environment = trl_settings.launch(folder, job.hardware)
    environment |= output.logger_environment(folder)
    supervise(f"{output.stage}/training", command, folder, job.steps, environment)


def _as_keyed(training: TrlTraining) -> TrlTraining:
    """Return a training as its key holds it, where an example of SFT ends with the end of text.

    Stored runs were keyed so, even where the model's template ends a turn with another token.
    """
    if training.preference:
        return training
    tokenizer = training.model.tokenizer
    end_of_text = tokenizer.pretrained.eos_token_id
    if tokenizer.end_of_turn == end_of_text:
        return training

    def keyed(example: Struct) -> Struct:
        if not isinstance(example, SftExample) or example.labels[-1] != tokenizer.end_of_turn:
            return example
        ids, labels = example.input_ids[:-1], example.labels[:-1]
        return SftExample([*ids, end_of_text], [*labels, end_of_text])

    return replace(training, examples=[keyed(example) for example in training.examples])


def _train(training: TrlTraining, output: Destination) -> Model:
    if not training.examples:
        raise NothingToTrainOnError("There are no examples to train on.")
    model = training.model

    def train(folder: Path) -> None:
        model.unload()
        job = jobs.TrlJob(
            model.path,
            training.settings,
            model.hardware,
            output.watch,
            training.seed,
            _steps(training.settings, training.examples),
            preference=training.preference,
            lora_rank=training.lora_rank,
        )
        _run(job, training.examples, output, folder)
        model.renderer.save(folder / jobs.EXPORT)

    trained = train_model(output, _as_keyed(training), train)
    if training.preference:
        say(jobs.describe_change(output.training, "rewards/margins", "Reward margin"))
    else:
        say(jobs.describe_change(output.training, "loss", "Loss"))
    return model.at(trained)
