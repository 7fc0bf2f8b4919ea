"""Fine-tunes the student, and its encoder if it has one, and exports them as one folder."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from judge._distillation.examples import encoder_examples, language_examples
from judge._distillation.negatives import hard_negatives
from judge._distillation.parts import Case, Distillation
from judge._model import INSTRUCTIONS
from judge._student import ENCODER, StudentSpec
from smartsearch import train
from smartsearch.agent import Model, TagRenderer
from smartsearch.agent import _tags as tags
from smartsearch.llm._checkpoints import model_key
from smartsearch.runs._run import Run
from smartsearch.runs._step import MANIFEST
from smartsearch.train._launch import Destination
from smartsearch.train._trl import fit_encoder


@dataclass(frozen=True)
class Student:
    """A trained language model, and the folder of the encoder that gives its verdicts, if any."""

    model: Model
    spec: StudentSpec
    encoder: Path | None

    def export(self, run: Run) -> None:
        """Gather all of the student in the run's `judge/model`."""
        encoder_key = model_key(str(self.encoder)) if self.encoder else None
        with run.step("judge/model", (self.model, self.spec, encoder_key)) as step:
            if step.finished:
                return
            folder = step.fill_from(Path(self.model.path), tags.FILE)
            if self.encoder:
                ignored = shutil.ignore_patterns(MANIFEST)
                shutil.copytree(self.encoder, folder / ENCODER, ignore=ignored, dirs_exist_ok=True)
            self.spec.save(folder)
            step.publish()


class _NoAgent(TagRenderer):
    """A renderer that exports nothing, so that the student keeps its plain chat template."""

    def export(self, folder: Path, tools: tags.Tools = ()) -> None:
        pass


def train_student(
    distillation: Distillation,
    base: Model,
    cases: Sequence[Case],
    destination: Callable[[str], Destination],
) -> Student:
    """Fine-tune `base` on the cases. `destination` gives the place of a training, by its name."""
    settings, seed = distillation.settings, distillation.seed
    base = Model(base.path, base.hardware, partial(_NoAgent, spec=base.spec), base.spec)
    spec = StudentSpec(settings.instructions or INSTRUCTIONS)
    negatives = [] if settings.spoiled_rounds == 0 else hard_negatives(distillation, cases)
    examples = language_examples(distillation, cases, negatives, base.tokenizer, spec.instructions)
    encoder = None
    if settings.encoder:
        encoder = fit_encoder(
            settings.encoder,
            encoder_examples(distillation, [*cases, *negatives]),
            destination("judge/encoder"),
            settings.encoder_train,
            base.hardware,
            seed,
        )
    model = train.sft(base, examples, destination("judge/student"), settings.train, seed)
    return Student(model, spec, encoder)
