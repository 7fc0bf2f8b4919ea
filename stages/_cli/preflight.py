"""Finds all that would stop a run later, in seconds, and loads no model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rewriter import EvidenceRewriter, Rewriter
from smartsearch.base import SmartSearchError, say
from smartsearch.data._splits import part_overlap
from smartsearch.llm._checkpoints import Shape, model_shape
from smartsearch.records import Question
from smartsearch.runs._stored import require_space
from stages import _build as build
from stages._cli import machine

if TYPE_CHECKING:
    from stages._experiment import Experiment

_TOKENS_A_WORD = 1.3
_EXPORT_BYTES, _CHECKPOINT_BYTES = 4, 16  # For each parameter.


class Preflight:
    """A check yields its problems, or raises the one that it cannot get past."""

    def __init__(self, experiment: "Experiment", stages: Sequence[str]) -> None:
        self._experiment = experiment
        self._config = config = experiment.config
        self._loaded = experiment.loaded
        self._stages = stages
        self._distils = "judge" in stages
        self._trains = [stage for stage in stages if stage != "judge"]
        # A student that is yet to be distilled cannot be checked, but its teacher can.
        self._kind = config.labeller if self._distils else config.judge.kind
        self._needs_questions = not config.traces or bool({"dpo", "rl"} & set(stages))
        sources = (config.distill.train_on, config.distill.test_on)
        self._teaches = not config.traces and (
            "sft" in stages or (self._distils and "teacher" in sources)
        )
        self._rewrites = (
            self._distils
            or ("dpo" in stages and config.dpo.rewrite)
            or ("rl" in stages and config.rl.branches > 0)
        )

    def require(self) -> None:
        if len(problems := self.problems()) == 1:
            raise SmartSearchError(problems[0])
        if problems:
            listed = "".join("\n- " + problem.replace("\n", "\n  ") for problem in problems)
            raise SmartSearchError(f"{len(problems)} problems were found.{listed}")
        if self._config.hardware.flash_attention and self._config.hardware.attention == "sdpa":
            say("flash-attn is not installed, so training uses SDPA.", "yellow")

    def problems(self) -> list[str]:
        config, stages = self._config, self._stages
        checks: list[Callable[[], Iterable[str] | None]] = [
            *(partial(self._file, split) for split in ("train", "valid", "eval")),
            *(self._overlap, self._hops, self._retriever, self._judge, self._teacher),
            *(self._endpoints, self._budgets, self._judges_budget, self._disk),
            *(
                partial(c, config, stages)
                for c in (machine.packages, machine.gpus, machine.batches)
            ),
            partial(machine.memory_shares, config),
            lambda: machine.gpu_memory(self.memory_needs()),
        ]
        found: list[str] = []
        for check in checks:
            try:
                found.extend(check() or ())
            except SmartSearchError as error:
                found.append(str(error))
        return list(dict.fromkeys(found))

    def memory_needs(self) -> list[machine.Need]:
        return machine.memory_needs(self._config, self._stages, self._model, self._shape)

    def _file(self, split: str) -> None:
        self._experiment.data.read(split)

    def _overlap(self) -> Iterator[str]:
        splits = self._experiment.data.splits
        shared = part_overlap([*splits.train, *splits.valid], splits.eval)[1]
        if shared and self._config.data.overlap == "refuse":
            yield (
                f"{len(shared)} training or validation questions overlap with data.eval, such as "
                f"{shared[0].text!r:.100}. Set data.overlap=drop to leave them out, or allow."
            )

    def _hops(self) -> Iterator[str]:
        by_evidence = self._kind == "evidence"
        if self._config.traces and ("sft" in self._stages or self._distils):
            build.require_hops(self._kind, build.logs(self._config, self._loaded).traces)
        if not self._needs_questions:
            return
        questions: list[Question] = self._experiment.data.splits.require("train")
        stand_ins = {
            "the scripted teacher": self._teaches and self._config.teacher.kind == "scripted",
            "the evidence judge": by_evidence and self._config.judge.rounds,
            "the evidence rewriter": isinstance(self._rewriter(), EvidenceRewriter),
        }
        used = [name for name, is_used in stand_ins.items() if is_used]
        if used and (bare := [question.id for question in questions if not question.hops]):
            yield (
                f"{len(bare)} of {len(questions)} questions have no gold hops (the first is "
                f"{bare[0]!r}), which are needed by {', '.join(used)}. 2WikiMultihopQA and MuSiQue "
                "have them. Otherwise use a model, as in: teacher=endpoint teacher.base_url=... "
                "teacher.model=... judge=teacher"
            )

    def _retriever(self) -> None:
        config, loaded, settings = self._config, self._loaded, self._config.retriever
        if not self._needs_questions:
            return
        build.tools(config, loaded)
        if not settings.is_local:
            self._experiment.run.wait(
                build.live_retriever(config, loaded).search("Wikipedia", settings.top_k)
            )
            return
        build.index(config, loaded).check()
        if settings.kind != "bm25":
            model_shape(settings.encoder)
        if settings.reranker:
            model_shape(settings.reranker)

    def _rewriter(self) -> Rewriter | None:
        return (
            build.rewriter(self._config, self._loaded, (), self._kind) if self._rewrites else None
        )

    def _judge(self) -> Iterator[str]:
        config, stages = self._config, self._stages
        build.grader(config, self._loaded, self._kind)
        self._rewriter()
        if "rl" in stages:
            build.optional_plugin("reward.custom", config.reward.custom)
            build.optional_plugin("rl.advantage", config.rl.advantage)
        if "sft" in stages and config.sft.fine_filter.enabled:
            build.large_chat(config, self._loaded, "sft.fine_filter")
        needs_verdicts = {
            "sft.screen_queries": "sft" in stages and config.sft.screen_queries,
            "reward.process": "rl" in stages and config.reward.process,
            "rewriting": self._rewrites,
        }
        if not config.judge.rounds and (needy := list(filter(needs_verdicts.get, needs_verdicts))):
            yield f"With judge.rounds=false, there are no verdicts for {' or '.join(needy)}."

    def _teacher(self) -> None:
        if self._teaches:
            build.teacher(self._config, self._loaded, {})
            if self._config.teacher.kind == "local":
                model_shape(str(self._config.teacher.model))

    def _endpoints(self) -> None:
        self._experiment.run.wait(build.greet_endpoints(self._loaded))

    @property
    def _model(self) -> str:
        if self._trains[:1] == ["sft"]:
            return self._config.model.path
        if self._trains:
            return self._experiment.model_before(self._trains[0]).path
        return self._config.distill.model

    def _budgets(self) -> Iterator[str]:
        config, shown = self._config, self._config.retriever
        results = int(shown.top_k * (shown.passage_words or 0) * _TOKENS_A_WORD)
        if results >= (tokens := config.agent.response_tokens):
            yield (
                f"One search shows up to about {results} tokens, which is all of "
                f"agent.response_tokens={tokens}. Raise it, or lower "
                "retriever.top_k or retriever.passage_words."
            )
        if {"dpo", "rl"} & set(self._stages):
            yield from self._fits(self._model, "agent.response_tokens", tokens)
        if self._trains and (config.data.eval or config.data.world):
            yield from self._fits(self._model, "eval.response_tokens", config.eval.response_tokens)

    def _judges_budget(self) -> Iterator[str]:
        config, settings = self._config, self._config.judge
        models = [
            self._kind == "local" and settings.model,
            self._kind == "student" and config.student,
            self._distils and config.distill.model,
        ]
        for model in filter(None, models):
            yield from self._fits(str(model), "judge.max_tokens", settings.max_tokens)

    def _disk(self) -> None:
        rl = self._config.rl
        # RL keeps its last, its last good and its best checkpoint.
        saves = -(-rl.epochs * rl.questions // (rl.batch_size * rl.save_every))
        checkpoints = min(3, saves) if "rl" in self._stages else 1
        each = _EXPORT_BYTES * len(self._stages) + _CHECKPOINT_BYTES * checkpoints
        needed = each * self._shape(self._model).parameters
        require_space(self._experiment.run.folder, needed, "run_dir")

    def _fits(self, model: str, setting: str, tokens: int) -> Iterator[str]:
        if 0 < (window := self._shape(model).max_position_embeddings) <= tokens:
            yield f"{setting}={tokens} leaves no room in the {window} tokens that {model} can read."

    def _shape(self, model: str) -> Shape:
        is_to_be_made = self._config.pretraining and model == self._config.model.path
        return Shape() if is_to_be_made and not Path(model).exists() else model_shape(model)
