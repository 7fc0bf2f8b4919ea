"""What a command works with: its config, its run folder, and the models that it finds there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar

from rewriter import Method
from smartsearch.agent import Model
from smartsearch.base import SmartSearchError, keep_downloads_in, say, seeded_sample
from smartsearch.data import Data
from smartsearch.evaluation import AgentUnderTest, Scoreboard
from smartsearch.records import Question
from smartsearch.runs import STAGES, Run, is_step, pass_over, passed_over, set_aside
from smartsearch.train import Destination
from stages import _build as build
from stages import _run_info as run_info
from stages._checks.preflight import Preflight
from stages._config import AgentConfig, SearchConfig, TrainingConfig
from stages._loaded import Loaded

Config = TypeVar("Config", bound=SearchConfig, covariant=True)
# The models that our presets start training from. Neither has learned to search.
_UNTRAINED = ("Qwen/Qwen2.5-3B-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct")


class Experiment(Generic[Config]):
    """One run of a command. It stays in `stages/`, and the library gets the parts that it builds.

    A method whose `self` is annotated is for the commands that have those sections of the config.
    """

    def __init__(
        self, command: str, config: Config, overrides: Sequence[str], run: Run, stores: bool = True
    ) -> None:
        self.config = config
        self.run = run
        self.loaded = Loaded.of(config) if stores else Loaded()
        keep_downloads_in(Path(config.cache_dir, "downloads"))
        self._command = command
        self._overrides = overrides
        self._folders = [run.folder, run.earlier] if run.earlier else [run.folder]
        infos = filter(None, map(run_info.read, self._folders))
        self._origin = next((info.origin for info in infos), None)

    @property
    def data(self) -> Data:
        return build.data(self.config, self.loaded)

    def close(self) -> None:
        self.loaded.unload()

    def model(self: "Experiment[AgentConfig]", path: str) -> Model:
        return build.model(self.config, self.loaded, path)

    def models_to_examine(self: "Experiment[AgentConfig]") -> dict[str, Model]:
        """Return the model that the user named, or else the run's models in training order."""
        paths = {stage: self._trained(stage) for stage in (*STAGES, "climb")}
        trained = {stage: path for stage, path in paths.items() if path}
        if self._names_foreign_model():
            return {"model": self.model(self.config.model.path)}
        if self._names_model or not trained:
            return {"base": self.model(self.config.model.path)}
        return {stage: self.model(path) for stage, path in trained.items()}

    def latest_policy(self: "Experiment[AgentConfig]") -> Model | None:
        """Return the last of the models to examine, or None for `policy=endpoint`."""
        if self.config.policy.kind == "endpoint":
            return None
        return list(self.models_to_examine().values())[-1]

    def agent_to_ask(self: "Experiment[AgentConfig]") -> AgentUnderTest:
        """Return the agent that answers people. With none named or trained, it is the small one."""
        if self.lacks_agent():
            return build.small_agent(self.config, self.loaded)
        return build.agent_under_test(self.config, self.loaded, self.latest_policy())

    def lacks_agent(self: "Experiment[AgentConfig]") -> bool:
        """Return whether no agent was named, trained or given parts of its own."""
        config = self.config
        sections = {run_info.override_key(word).partition(".")[0] for word in self._overrides}
        has_endpoint = config.policy.kind == "endpoint" or config.policy.base_url
        names_model = "model" in sections or config.model.path not in _UNTRAINED
        is_trained = any(map(self._trained, (*STAGES, "climb")))
        is_plain = config.harness.is_plain and not (config.searcher.enabled or config.tools)
        return is_plain and not (has_endpoint or names_model or is_trained)

    def method(self: "Training") -> Method:
        """Return the config's method, which samples and grades, and repairs nothing."""
        return build.method(self.config, self.loaded)

    def repairing_method(self: "Training", questions: Sequence[Question]) -> Method:
        """Return the config's method with its rewriter, for these questions."""
        is_scripted = self.config.teacher.kind == "scripted" and not self.config.traces
        learned_from_script = is_scripted and self._trained("sft") is not None
        return build.repairing_method(self.config, self.loaded, questions, learned_from_script)

    def destination(self: "Training", stage: str) -> Destination:
        """Return where a stage's trainer writes, and what must happen around it."""
        return Destination(
            self.run,
            stage,
            self.config.watch,
            before_training=self.loaded.unload,
            before_replacing=lambda: self._set_aside_models(stage),
        )

    def begin_training(self: "Training", stages: Sequence[str]) -> Model:
        """Check the input, record the run, and return the model that these stages start from."""
        only_imitates_logs = self.config.traces and list(stages) == ["sft"]
        if self.config.data.synthesizes and stages[0] == "sft" and not only_imitates_logs:
            # Writing is slow, so we check first. That check must leave no empty splits loaded.
            apart = Loaded.of(self.config)
            Preflight(self.config, apart, self.run, stages, self.model_before).require()
            build.questions_from_passages(self.config, self.loaded, self.run)
        self.require_ready(stages)
        if not only_imitates_logs:
            build.prepare_search(self.config, self.loaded)
        self.record_settings(starts_afresh=stages[0] == "sft")
        return self.model_before(stages[0])

    def preflight(self: "Training", stages: Sequence[str]) -> Preflight:
        """Return the checks of these stages. Distillation is the stage "judge"."""
        return Preflight(self.config, self.loaded, self.run, stages, self.model_before)

    def require_ready(self: "Training", stages: Sequence[str]) -> None:
        """Raise an error that lists all that would stop these stages later."""
        self.preflight(stages).require()

    def record_settings(self: "Training", starts_afresh: bool = False) -> None:
        origin = self._origin if self._origin and not starts_afresh else self.config.model.path
        run_info.write(self.config, origin, self._command, self._overrides, self.data.hashes)
        run_info.save_config(self.config)

    def training_questions(self: "Training", stage: str, count: int | None) -> list[Question]:
        """Return a stage's seeded sample of the training questions.

        With `fresh_questions`, those that an earlier stage was given come last.
        """
        order = seeded_sample(self.data.splits.train, None, self.config.seed, stage)
        if self.config.fresh_questions and stage in STAGES:
            used: set[str] = set()
            for earlier in STAGES[: STAGES.index(stage)]:
                given = self.training_questions(earlier, getattr(self.config, earlier).questions)
                used.update(question.id for question in given)
            order.sort(key=lambda question: question.id in used)
        return order[:count]

    def model_before(self: "Training", stage: str) -> Model:
        """Return the model that a stage starts from."""
        if stage == STAGES[0]:
            return self.model(self.config.model.path)
        previous = STAGES[STAGES.index(stage) - 1]
        if self._command == "climb" and not self._trained(previous):
            previous = "sft"  # Iris has no DPO.
        path = self._trained(previous)
        if not path and any(previous in passed_over(folder) for folder in self._folders):
            return self.model_before(previous)
        # Repeating the run's own `model.path=` on each command is no request to start over.
        if path and not self._names_foreign_model():
            return self.model(path)
        if self._names_model:
            return self.model(self.config.model.path)
        raise SmartSearchError(
            f"{self.run.folder} has no {previous} model. Run `smartsearch {previous}` first, "
            "or give model.path= or from_run=."
        )

    def pass_over(self, stage: str, reason: str) -> None:
        """Note that a stage has nothing to train on. A model from other settings is moved aside."""
        if is_step(self.run.folder / stage / "model"):
            self._set_aside_models(stage)
        pass_over(self.run.folder, stage, reason)

    def _set_aside_models(self, stage: str) -> None:
        """Move a stage's model aside, with those that were trained from it. None is deleted."""
        outdated = STAGES[STAGES.index(stage) :] if stage in STAGES else (stage,)
        for name in outdated:
            folder = self.run.folder / name / "model"
            if is_step(folder):
                say(f"The earlier model is kept in {set_aside(folder)}")
                Scoreboard(self.run.folder).forget(name)

    def _trained(self, stage: str) -> str | None:
        """Return the folder of a stage's model, in this run or else in `from_run`."""
        paths = (folder / stage / "model" for folder in self._folders)
        return next((str(path) for path in paths if path.is_dir()), None)

    @property
    def _names_model(self) -> bool:
        keys = map(run_info.override_key, self._overrides)
        return not {"model", "model.path"}.isdisjoint(keys)

    def _names_foreign_model(self: "Experiment[AgentConfig]") -> bool:
        """Return whether the user named a model other than the one that the run began with."""
        if not self._origin:
            return self._names_model
        is_origin = Path(self.config.model.path).resolve() == Path(self._origin).resolve()
        return self._names_model and not is_origin


Training = Experiment[TrainingConfig]
