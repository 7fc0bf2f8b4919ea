"""Finds all that would stop a run later. It takes seconds, and loads no weights."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from rewriter import EvidenceRewriter, Rewriter
from smartsearch.agent import Model, template_faults
from smartsearch.base import SmartSearchError, say
from smartsearch.llm import Shape, model_shape
from smartsearch.runs import Run, require_space
from smartsearch.train import unfit_settings
from stages import _build as build
from stages._checks import machine
from stages._config import TrainingConfig
from stages._loaded import Loaded

_TOKENS_A_WORD = 1.3
_EXPORT_BYTES, _CHECKPOINT_BYTES = 4, 16  # For each parameter.


class Preflight:
    """Checks that the given stages can run. A check yields its problems, or raises at the first."""

    def __init__(
        self,
        config: TrainingConfig,
        loaded: Loaded,
        run: Run,
        stages: Sequence[str],
        model_before: Callable[[str], Model],
    ) -> None:
        self._config = config
        self._loaded = loaded
        self._run = run
        self._stages = stages
        self._model_before = model_before
        self._distils = "judge" in stages
        self._policy_stages = [stage for stage in stages if stage != "judge"]
        # A student that is yet to be distilled cannot be checked, but its teacher can.
        self._judge_kind = config.labeller if self._distils else config.judge.kind
        self._samples_policy = "dpo" in stages or "rl" in stages
        self._needs_questions = not config.traces or self._samples_policy
        labels_teacher_rounds = "teacher" in (config.distill.train_on, config.distill.test_on)
        self._teaches = not config.traces and (
            "sft" in stages or (self._distils and labels_teacher_rounds)
        )
        self._rewrites = (
            self._distils
            or ("dpo" in stages and config.dpo.rewrite and not config.dpo.query_groups)
            or ("rl" in stages and config.rl.replays)
        )

    def require(self) -> None:
        problems = self.problems()
        if len(problems) == 1:
            raise SmartSearchError(problems[0])
        if problems:
            listed = "".join("\n- " + problem.replace("\n", "\n  ") for problem in problems)
            raise SmartSearchError(f"{len(problems)} problems were found.{listed}")
        if self._config.hardware.flash_attention and self._config.hardware.attention == "sdpa":
            say("flash-attn is not installed, so training uses SDPA.", "yellow")
        if self._config.searcher.enabled and self._teaches:
            self._warn_of_few_searches()

    def _warn_of_few_searches(self) -> None:
        searches = self._config.searcher.searches
        questions = build.data(self._config, self._loaded).splits.train
        longer = sum(len(question.hops) > searches for question in questions)
        if 2 * longer > len(questions):
            say(
                f"{longer} of {len(questions)} questions have more hops than searcher.searches="
                f"{searches}. Stage 1 keeps only searches that hand over all the evidence, so it "
                "will keep few. Raise that key, and response_tokens under agent and eval.",
                "yellow",
            )

    def problems(self) -> list[str]:
        config, stages = self._config, self._stages
        checks: list[Callable[[], Iterable[str] | None]] = [
            lambda: self._file("train"),
            lambda: self._file("valid"),
            lambda: self._file("eval"),
            self._overlap,
            self._hops,
            self._retriever,
            self._judge,
            self._teacher,
            lambda: self._run.wait(build.greet_endpoints(self._loaded)),
            self._policy_model,
            self._budgets,
            self._judges_budget,
            self._disk,
            lambda: machine.packages(config, stages),
            lambda: machine.gpus(config, stages),
            lambda: machine.batch_sizes(config, stages),
            lambda: machine.memory_shares(self._with_rule()),
            lambda: machine.gpu_memory(self.memory_needs()),
        ]
        found: list[str] = []
        for check in checks:
            try:
                found.extend(check() or ())
            except SmartSearchError as error:
                found.append(str(error))
        return list(dict.fromkeys(found))  # One bad file or setting can fail several checks.

    def memory_needs(self) -> list[machine.Need]:
        return machine.memory_needs(self._with_rule(), self._stages, self._first_model, self._shape)

    def _with_rule(self) -> TrainingConfig:
        """Return the config with the rule that the data calls for, since a judge takes memory."""
        by_model = build.needs_answer_model(self._config, self._loaded, scoring=True)
        return replace(self._config, correctness="judge" if by_model else "f1")

    def _file(self, split: str) -> None:
        build.data(self._config, self._loaded).read(split)

    def _overlap(self) -> Iterator[str]:
        shared = build.data(self._config, self._loaded).splits.overlapping
        if shared and self._config.data.overlap == "refuse":
            yield (
                f"{len(shared)} training or validation questions overlap with data.eval, such as "
                f"{shared[0].text!r:.100}. Set data.overlap=drop to leave them out, "
                "or data.overlap=allow to keep them."
            )

    def _hops(self) -> Iterator[str]:
        config = self._config
        if config.traces and ("sft" in self._stages or self._distils):
            build.require_hops(self._judge_kind, build.logs(config, self._loaded).traces)
        if not self._needs_questions or self._is_yet_to_synthesize():
            return
        questions = build.data(config, self._loaded).splits.require("train")
        needs_hops = {
            "the scripted teacher": self._teaches and config.teacher.kind == "scripted",
            "the evidence judge": self._judge_kind == "evidence" and config.judge.rounds,
            "the evidence rewriter": isinstance(self._rewriter(), EvidenceRewriter),
        }
        users = [name for name, is_used in needs_hops.items() if is_used]
        lacking = [question.id for question in questions if not question.hops]
        if users and lacking:
            yield (
                f"{len(lacking)} of {len(questions)} questions have no gold hops (the first is "
                f"{lacking[0]!r}), which are needed by {', '.join(users)}. 2WikiMultihopQA and "
                "MuSiQue have them. Otherwise use a model, as in: teacher=endpoint "
                "teacher.base_url=... teacher.model=... judge=teacher"
            )

    def _is_yet_to_synthesize(self) -> bool:
        will_synthesize = self._config.data.synthesizes and "sft" in self._stages
        return will_synthesize and not build.data(self._config, self._loaded).read("train")

    def _retriever(self) -> None:
        config, settings = self._config, self._config.retriever
        if not self._needs_questions:
            return
        build.tools(config, self._loaded)
        if not settings.is_local:
            service = build.live_retriever(config, self._loaded)
            self._run.wait(service.search("Wikipedia", settings.top_k))  # Any query will do.
            return
        build.index(config, self._loaded).check()
        # Reading a model's config shows that the model can be found.
        if settings.kind != "bm25":
            model_shape(settings.encoder)
        if settings.reranker:
            model_shape(settings.reranker)

    def _rewriter(self) -> Rewriter | None:
        if not self._rewrites:
            return None
        return build.rewriter(self._config, self._loaded, questions=(), beside=self._judge_kind)

    def _judge(self) -> Iterator[str]:
        """Build each part that judges or rewards, which raises if its settings are wrong."""
        config, stages = self._config, self._stages
        build.grader(config, self._loaded, self._judge_kind)
        if self._policy_stages and build.data(config, self._loaded).splits.eval:
            build.answer_judge(config, self._loaded, scoring=True)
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
        users = [name for name, is_used in needs_verdicts.items() if is_used]
        if users and not config.judge.rounds:
            yield f"With judge.rounds=false, there are no verdicts for {' or '.join(users)}."

    def _teacher(self) -> None:
        if self._teaches:
            build.teacher(self._config, self._loaded, questions={})
            if self._config.teacher.kind == "local":
                model_shape(str(self._config.teacher.model))

    @property
    def _first_model(self) -> str:
        if not self._policy_stages:
            return self._config.distill.model
        if self._policy_stages[0] == "sft":
            return self._config.model.path
        return self._model_before(self._policy_stages[0]).path

    def _policy_model(self) -> Iterator[str]:
        shape = self._shape(self._first_model)
        if self._policy_stages and shape != Shape():
            yield from template_faults(self._model_before(self._policy_stages[0]))
        if "rl" in self._stages:
            yield from unfit_settings(self._first_model, shape, self._config.hardware)

    def _budgets(self) -> Iterator[str]:
        config, retriever = self._config, self._config.retriever
        # A searcher that runs out of room hands over all the same, so that would go unnoticed.
        uncut_words = config.data.cut_words if config.searcher.enabled else 0
        words = retriever.top_k * (retriever.passage_words or uncut_words)
        result_tokens = int(words * _TOKENS_A_WORD)
        tokens = config.agent.response_tokens
        reads_results = not config.searcher.enabled or config.searcher.searches > 1
        if reads_results and result_tokens >= tokens:
            yield (
                f"One search shows up to about {result_tokens} tokens, which is all of "
                f"agent.response_tokens={tokens}. Raise it, or lower "
                "retriever.top_k or retriever.passage_words."
            )
        if self._samples_policy:
            yield from self._fits(self._first_model, "agent.response_tokens", tokens)
        has_eval_questions = config.data.eval or config.data.world or config.data.synthesizes
        if self._policy_stages and has_eval_questions:
            eval_tokens = config.eval.response_tokens
            yield from self._fits(self._first_model, "eval.response_tokens", eval_tokens)

    def _judges_budget(self) -> Iterator[str]:
        config = self._config
        local_judges = {"local": config.judge.model, "student": config.student}
        student_to_be = config.distill.model if self._distils else None
        for model in filter(None, [local_judges.get(self._judge_kind), student_to_be]):
            yield from self._fits(str(model), "judge.max_tokens", config.judge.max_tokens)

    def _disk(self) -> None:
        rl = self._config.rl
        saves = math.ceil(rl.epochs * rl.questions / (rl.batch_size * rl.save_every))
        # RL keeps its last, its last good and its best checkpoint.
        checkpoints = min(3, saves) if "rl" in self._stages else 1
        each_parameter = _EXPORT_BYTES * len(self._stages) + _CHECKPOINT_BYTES * checkpoints
        needed = each_parameter * self._shape(self._first_model).parameters
        require_space(self._run.folder, needed, "run_dir")

    def _fits(self, model: str, setting: str, tokens: int) -> Iterator[str]:
        window = self._shape(model).max_position_embeddings
        if 0 < window <= tokens:
            yield f"{setting}={tokens} leaves no room in the {window} tokens that {model} can read."

    def _shape(self, model: str) -> Shape:
        """Return the model's size, or an empty one if this run has yet to pretrain the model."""
        is_pretrained_here = self._config.pretraining and model == self._config.model.path
        return Shape() if is_pretrained_here and not Path(model).exists() else model_shape(model)
