"""What a command works with: its config, its run folder, and the models that it finds there."""

from collections.abc import Sequence
from pathlib import Path

from rewriter import Method
from smartsearch.agent import Model
from smartsearch.base import SmartSearchError, say, seeded_sample
from smartsearch.base._downloads import keep_downloads_in
from smartsearch.data._sources import Data
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.records import Question
from smartsearch.runs._run import Run
from smartsearch.runs._step import is_step, set_aside
from smartsearch.train._launch import Destination
from stages import _build as build
from stages._cli import loading, run_info
from stages._cli.preflight import Preflight
from stages._config import STAGES, Config
from stages._loaded import Loaded


class Experiment:
    """One command's run. It is never handed to the library."""

    def __init__(
        self, command: str, config: Config, overrides: Sequence[str], run: Run, stores: bool = True
    ) -> None:
        self.config = config
        self.run = run
        self.loaded = Loaded.of(config) if stores else Loaded()
        keep_downloads_in(Path(config.cache_dir, "downloads"))
        self._command = command
        self._overrides = overrides
        self._folders = [run.folder, *filter(None, [run.earlier])]
        infos = filter(None, map(run_info.read, self._folders))
        self._origin = next((info.origin for info in infos), None)

    @property
    def data(self) -> Data:
        return build.data(self.config, self.loaded)

    def model(self, path: str) -> Model:
        return build.model(self.config, self.loaded, path)

    def close(self) -> None:
        self.loaded.unload()

    def method(self) -> Method:
        """Return the config's method, which samples and grades, and repairs nothing."""
        return build.method(self.config, self.loaded)

    def repairing_method(self, questions: Sequence[Question]) -> Method:
        """Return the config's method with its rewriter, for these questions."""
        is_scripted = self.config.teacher.kind == "scripted" and not self.config.traces
        learned_from_script = is_scripted and self._trained("sft") is not None
        return build.repairing_method(self.config, self.loaded, questions, learned_from_script)

    def destination(self, stage: str) -> Destination:
        """Return where a stage's trainer writes, and what must happen around it."""
        return Destination(
            self.run,
            stage,
            self.config.watch,
            before_training=self.loaded.unload,
            before_replacing=lambda: self._set_aside_models(stage),
        )

    def _set_aside_models(self, stage: str) -> None:
        """Move a stage's model aside, with those that were trained from it. None is deleted."""
        outdated = STAGES[STAGES.index(stage) :] if stage in STAGES else (stage,)
        for name in outdated:
            folder = self.run.folder / name / "model"
            if is_step(folder):
                say(f"The earlier model is kept in {set_aside(folder)}")
                Scoreboard(self.run.folder).forget(name)

    def begin_training(self, *stages: str) -> Model:
        """Checks the input, records the run, and returns the model that the stages start from."""
        self.require_ready(*stages)
        if not (self.config.traces and stages == ("sft",)):
            build.prepare_search(self.config, self.loaded)
        self.record_settings(starts_afresh=stages[0] == "sft")
        return self.model_before(stages[0])

    def require_ready(self, *stages: str) -> None:
        """Lists all that would stop these stages later. Distillation is the stage "judge"."""
        Preflight(self, stages).require()

    def record_settings(self, starts_afresh: bool = False) -> None:
        origin = self._origin if self._origin and not starts_afresh else self.config.model.path
        inputs = self.data.hashes
        run_info.write(self.config, origin, self._command, self._overrides, inputs)
        loading.save(self.config, self.run.folder / "config.yaml")

    def training_questions(self, stage: str, count: int | None) -> list[Question]:
        """With `fresh_questions`, those that an earlier stage was given come last."""
        config = self.config
        order = seeded_sample(self.data.splits.train, None, config.seed, stage)
        if config.fresh_questions and stage in STAGES:
            earlier = STAGES[: STAGES.index(stage)]
            given = (self.training_questions(s, getattr(config, s).questions) for s in earlier)
            used = {question.id for questions in given for question in questions}
            order.sort(key=lambda question: question.id in used)
        return order[:count]

    def models_to_examine(self) -> dict[str, Model]:
        """The model that the user named, or else each that the run has, in training order."""
        trained = {stage: path for stage in (*STAGES, "climb") if (path := self._trained(stage))}
        if self._names_model and (self._names_foreign_model or trained):
            name = "model" if self._names_foreign_model else "base"
            return {name: self.model(self.config.model.path)}
        paths = trained or {"base": self.config.model.path}
        return {name: self.model(path) for name, path in paths.items()}

    def latest_policy(self) -> Model | None:
        """The last of the models to examine, or None for `policy=endpoint`."""
        if self.config.policy.kind == "endpoint":
            return None
        return list(self.models_to_examine().values())[-1]

    def model_before(self, stage: str) -> Model:
        if stage == STAGES[0]:
            return self.model(self.config.model.path)
        previous = STAGES[STAGES.index(stage) - 1]
        if self._command == "climb" and not self._trained(previous):
            previous = "sft"  # Iris has no DPO.
        # Repeating the run's own `model.path=` on each command is no request to start over.
        if not self._names_foreign_model and (path := self._trained(previous)):
            return self.model(path)
        if self._names_model:
            return self.model(self.config.model.path)
        raise SmartSearchError(
            f"{self.run.folder} has no {previous} model. Run stages.{previous} first, "
            "or give model.path= or from_run=."
        )

    def _trained(self, stage: str) -> str | None:
        paths = (folder / stage / "model" for folder in self._folders)
        return next((str(path) for path in paths if path.is_dir()), None)

    @property
    def _names_model(self) -> bool:
        return any(run_info.override_key(o) in ("model", "model.path") for o in self._overrides)

    @property
    def _names_foreign_model(self) -> bool:
        path, origin = self.config.model.path, self._origin
        return self._names_model and (not origin or Path(path).resolve() != Path(origin).resolve())
