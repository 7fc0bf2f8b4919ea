"""SFT, DPO and a cross-encoder's fine-tuning. TRL is imported by the child process alone."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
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
from smartsearch.train._launch import Destination, supervise, train_model, watching

_IGNORED = -100


class SftExample(Struct, frozen=True):
    input_ids: list[int]
    labels: list[int]

    @classmethod
    def of(cls, sequence: TokenSequence) -> "SftExample":
        pairs = zip(sequence.ids, sequence.mask, strict=True)
        return cls(sequence.ids, [token if trained else _IGNORED for token, trained in pairs])


class DpoExample(Struct, frozen=True):
    chosen_ids: list[int]
    chosen_mask: list[int]
    rejected_ids: list[int]
    rejected_mask: list[int]

    @classmethod
    def of(cls, chosen: TokenSequence, rejected: TokenSequence) -> "DpoExample":
        fork = chosen.fork or rejected.fork or 0
        ours, theirs = ([0] * fork + side.mask[fork:] for side in (chosen, rejected))
        return cls(chosen.ids, ours, rejected.ids, theirs)


class EncoderExample(Struct, frozen=True):
    """It is `useful` if any one of the passages is, in that context."""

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
    """Fine-tunes on the tokens whose mask is 1, into `folder/model`. A rerun resumes.

    With a `lora_rank` it trains an adapter, and merges it.
    """
    examples = list(map(SftExample.of, sequences))
    return _train(
        model,
        examples,
        Destination.of(folder),
        settings or jobs.TrainSettings(),
        None,
        seed,
        lora_rank,
    )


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
    """Trains a merged adapter to prefer the first of each pair. The loss starts at a fork.

    `likelihood` weighs SFT's loss on the first, which DPO alone may make less likely.
    """
    examples = [DpoExample.of(*pair) for pair in pairs]
    preference = jobs.Preference(beta, lora_rank, likelihood)
    settings = settings or jobs.TrainSettings(batch_size=32, max_tokens=10_000)
    return _train(model, examples, Destination.of(folder), settings, preference, seed)


def fit_encoder(
    model: str,
    readings: Sequence[EncoderExample],
    output: Destination,
    settings: jobs.TrainSettings,
    hardware: Hardware,
    seed: int,
) -> Path:
    """Both classes weigh the same, however rare one is."""
    useful = sum(reading.useful for reading in readings)
    steps, weight = _steps(settings, readings), (len(readings) - useful) / useful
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
    environment |= watching(output, folder)
    supervise(f"{output.stage}/training", command, folder, job.steps, environment)


def _train(
    model: Model,
    examples: Sequence[Struct],
    output: Destination,
    settings: jobs.TrainSettings,
    preference: jobs.Preference | None,
    seed: int,
    lora_rank: int = 0,
) -> Model:
    if not examples:
        raise NothingToTrainOnError("There are no examples to train on.")

    def train(folder: Path) -> None:
        model.unload()
        steps = _steps(settings, examples)
        job = jobs.TrlJob(
            model.path,
            settings,
            model.hardware,
            output.watch,
            seed,
            steps,
            preference,
            None,
            lora_rank,
        )
        _run(job, examples, output, folder)
        model.renderer.save(folder / jobs.EXPORT)

    inputs = TrlTraining(model, examples, settings, seed, lora_rank, preference)
    trained = train_model(output, inputs, train)
    metric = ("rewards/margins", "Reward margin") if preference else ("loss", "Loss")
    say(jobs.describe_change(output.training, *metric))
    return model.at(trained)
