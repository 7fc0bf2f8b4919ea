"""The list of commands, with their help. It imports nothing heavy, so that help comes at once."""

import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_WIDTH = 100
_KEY_HELP = {
    "+exp": "A preset: quickstart, own_data, 2wiki, lab, lora_3b, paper, iris, or one of yours",
    "run_dir": "The run folder, by default runs/<preset>. The same command resumes there",
    "from_run": "Another run, whose models and finished steps are reused",
    "method": "best, or paper for the published one",
    "seed": "Of sampling and training",
    "hardware": "cpu, gpu24, gpu, gpu4, gpu8 or cluster",
    "model.path": "A Hugging Face model, by its name or folder",
    "data.train": "Questions with answers: CSV, xlsx, JSON, JSON Lines or parquet",
    "data.eval": "Held-out questions, in the same form",
    "data.corpus": "What is searched: a folder of documents, or a file of passages",
    "data.limit": "Questions a split, as a seeded sample",
    "data.pages": "Linked pages: a folder of documents, or a file of rows",
    "data.facts": "[FILE,...] of RDF triples, or of questions with evidence",
    "retriever": "e5, bm25, hybrid, wiki18, serper, http, mcp and more",
    "retriever.index": "The folder of an index",
    "retriever.encoder": "The model that encodes passages and queries",
    "retriever.top_k": "Passages that a search shows",
    "teacher": "scripted, which needs gold hops; local; or endpoint",
    "teacher.base_url": "An OpenAI-compatible endpoint. Each role has this key and the next two",
    "teacher.model": "The model's name",
    "teacher.api_key_env": "The variable that holds its key",
    "judge": "reader, cross_encoder, evidence, student, teacher, local or endpoint",
    "rewriter": "judge, teacher, evidence, local or endpoint",
    "writer": "facts, which needs triples; local, endpoint or teacher",
    "policy": "local, or endpoint with policy.base_url and policy.model",
    "harness": "plain, as it was trained, or full",
    "correctness": "f1, or judge: a model says whether an answer is right",
    "traces": "A log, a folder of logs, a run folder, or [A,B] to compare two",
    "tool_names": "[NAME,...] of your search tools",
    "sheets": "[FILE,...] that people have filled in",
    "agent.reads": "[open,find,scrape]: the tools that read pages",
    "agent.context": "keep, discard_all or notes",
    "sft.questions": "How many the teacher is given",
    "sft.train.learning_rate": "Beside it stand epochs and batch_size",
    "dpo.questions": "How many are sampled and repaired",
    "dpo.train.learning_rate": "Beside it stand epochs and batch_size",
    "rl.questions": "How many are trained on",
    "rl.attempts": "A hard question fails this many samples. With 0, all are taken",
    "rl.draws": "uniform, or pass_rate",
    "rl.learning_rate": "Beside it stand epochs, batch_size and group_size",
    "reward.per_call": "What a search costs. Beside it stand trust and freshness",
    "climb.rounds": "Of RL, at most",
    "climb.harder": "Questions to synthesise when the pool dries up",
    "synthesis.hops": "Pages that a solver must find",
    "synthesis.questions": "It stops once this many are kept",
    "distill.model": "What the student starts from",
    "distill.encoder": "A cross-encoder that learns the verdicts",
    "audit.slice_by": "[FIELD,...] of the log, by which bad queries are counted",
    "audit.at_most.bad": "A share above which the command exits with 1",
    "min_kappa": "Below it, the command exits with 1",
    "benchmarks": "local, web, browsecomp, browsecomp_zh, browsecomp_plus, deepsearchqa or hle",
    "predictions": "A file of answers, which is scored in place of a model",
    "retriever_only": "true: scores the retriever against gold passages",
    "eval.split": "eval, or valid while you choose settings",
    "runs": "[FOLDER,...] to compare with",
    "report_size": "Trajectories that are shown of a stage",
    "+arm": "Arms of conf/arm, between commas",
    "stages": "[sft,dpo,rl], or those that you mean to run",
    "question": "In the shell's quotes",
    "host": "127.0.0.1 unless you say so",
    "port": "0 takes any that is free",
    "serve.token_env": "The variable that holds a key, which clients must then send",
    "serve.log": "A file that gets each question and search, for judge.grade",
}
_RUN = "+exp run_dir from_run method seed hardware model.path"
_DATA = "data.train data.eval data.corpus retriever retriever.top_k"
_TEACHER = "teacher teacher.base_url teacher.model teacher.api_key_env"


@dataclass(frozen=True)
class Command:
    """A command, as its help describes it.

    `keys` lists config keys and `writes` lists paths in the run folder, both between spaces.
    `then` is the command that would come next.
    In it, `{run}` stands for that folder, and `{same}` for this command's own overrides.
    """

    module: str
    summary: str
    example: str
    keys: str
    writes: str = ""
    then: str = ""

    @property
    def name(self) -> str:
        return self.module.partition(".")[2]

    def help(self) -> str:
        return "\n".join(
            [
                f"smartsearch {self.name} [key=value ...]\n\n{self.summary}.\n",
                f"  python -m {self.module} {self.example}\n\nKeys:",
                *_columns((f"{key}=", _KEY_HELP[key]) for key in self.keys.split()),
                "\n--cfg job shows all its keys with their values. With -m, key=a,b runs a sweep.",
            ]
        )

    @property
    def as_typed(self) -> str:
        """The words that start this command, in the same way that this process was started."""
        python = sys.orig_argv[0]
        script = sys.orig_argv[1] if len(sys.orig_argv) > 1 else ""
        if Path(script).name != "smartsearch":
            return shlex.join([python, "-m", self.module])
        is_on_path = shutil.which("smartsearch") == script
        return shlex.join(["smartsearch" if is_on_path else script, self.name])

    def next_step(self, run: str, overrides: Iterable[str]) -> str:
        """Return `then` as a command line that is ready to be typed."""
        name, _, template = self.then.partition(" ")
        words = template.format(run=shlex.quote(f"run_dir={run}"), same=shlex.join(overrides))
        return f"{COMMANDS[name].as_typed} {words}".strip()

    def answer_help(self) -> None:
        """Print the help and exit, if the command line asks for it."""
        if {"--help", "-h"} & set(sys.argv):
            print(self.help())
            sys.exit()


_ALL = (
    Command(
        "judge.grade",
        "Audits any agent's logs, and says what to fix first",
        "traces=log.jsonl",
        "traces tool_names judge retriever.index audit.slice_by audit.at_most.bad run_dir",
        "report.html verdicts.jsonl summary.json",
        "agreement traces=LOG",
    ),
    Command(
        "judge.agreement",
        "Exports a sheet for people to label, or compares judges with it",
        "traces=log.jsonl sheets=[a.csv]",
        "traces sheets judge min_kappa run_dir",
        "sheet.csv agreement.json",
        "calibrate traces=LOG sheets=[SHEET]",
    ),
    Command(
        "judge.calibrate",
        "Fits a judge to people's labels",
        "traces=log.jsonl sheets=[a.csv]",
        "traces sheets judge run_dir",
        "calibration.json",
        "grade traces=LOG judge.calibration=FILE",
    ),
    Command(
        "stages.index",
        "Builds or imports an index, or updates it from its folder",
        "data.corpus=notes/ retriever.index=my-index",
        "data.corpus retriever.index retriever retriever.encoder hardware",
        then="serve {same}",
    ),
    Command(
        "stages.synthesize",
        "Makes multi-hop questions from linked pages",
        "data.pages=notes/ writer=local writer.model=NAME",
        "data.pages data.facts writer synthesis.hops synthesis.questions run_dir",
        "train.jsonl eval.jsonl corpus.jsonl",
        "pipeline +exp=synthetic data.train=TRAIN data.eval=EVAL data.corpus=CORPUS",
    ),
    Command(
        "stages.check",
        "Lists all that would stop a run, and trains nothing",
        "+exp=quickstart",
        f"stages {_RUN} {_DATA}",
        then="pipeline {same}",
    ),
    Command(
        "stages.pipeline",
        "Trains through SFT, DPO and RL, and scores each",
        "+exp=quickstart",
        f"{_RUN} {_DATA} data.limit {_TEACHER} judge rewriter correctness agent.reads "
        "agent.context",
        "sft/model dpo/model rl/model metrics.json report.html",
        "serve_agent {run}",
    ),
    Command(
        "stages.sft",
        "Stage 1: imitates a teacher's good queries",
        "+exp=quickstart",
        f"{_RUN} {_DATA} {_TEACHER} traces judge sft.questions sft.train.learning_rate",
        "sft/model metrics.json",
        "dpo {same}",
    ),
    Command(
        "stages.dpo",
        "Stage 2: rewrites bad queries, and trains on the difference",
        "+exp=quickstart",
        f"{_RUN} {_DATA} judge rewriter dpo.questions dpo.train.learning_rate",
        "dpo/model metrics.json",
        "rl {same}",
    ),
    Command(
        "stages.rl",
        "Stage 3: GRPO with a bounded reward for good queries",
        "+exp=quickstart",
        f"{_RUN} {_DATA} judge rewriter rl.questions rl.attempts rl.draws rl.learning_rate "
        "reward.per_call",
        "rl/model metrics.json",
        "report {run}",
    ),
    Command(
        "stages.climb",
        "Alternates RL with SFT on what the model rarely solves",
        "+exp=lab from_run=runs/lab run_dir=runs/climb",
        f"{_RUN} climb.rounds climb.harder data.pages writer rl.questions rl.learning_rate",
        "climb/model metrics.json report.html",
        "serve_agent {run}",
    ),
    Command(
        "judge.distill",
        "Trains a small student to judge and rewrite",
        "+exp=quickstart",
        f"+exp run_dir {_DATA} {_TEACHER} traces judge distill.model distill.encoder",
        "judge/model judge/report.json",
        "pipeline {same} judge=student",
    ),
    Command(
        "stages.evaluate",
        "Scores models, an endpoint, a file of answers or a retriever",
        "run_dir=runs/quickstart",
        f"run_dir model.path policy predictions retriever_only benchmarks {_DATA} data.limit "
        "eval.split harness correctness judge",
        "metrics.json retrieval.json",
        "report {run}",
    ),
    Command(
        "stages.report",
        "Writes a page of scores, curves, and each query with its verdict",
        "run_dir=runs/quickstart",
        "run_dir runs report_size",
        "report.html",
        'ask {run} question="..."',
    ),
    Command(
        "stages.ablate",
        "Measures each part of the method over seeds",
        "+exp=lab",
        "+exp +arm seed run_dir eval.split",
        "ablations.json ablations.png",
        "report {run}",
    ),
    Command(
        "stages.ladder",
        "Measures what each step of the harness gains and costs",
        "run_dir=runs/quickstart",
        "run_dir harness policy data.eval data.limit",
        "metrics.json",
        "report {run}",
    ),
    Command(
        "stages.ask",
        "Answers one question, and shows each step",
        'run_dir=runs/quickstart question="Who directed The Iron Tide?"',
        "question run_dir policy harness data.corpus retriever.index",
        then="serve_agent {same}",
    ),
    Command(
        "stages.serve_agent",
        "Serves the whole agent to OpenAI and MCP clients",
        "run_dir=runs/quickstart port=8000",
        "run_dir host port serve.token_env serve.log policy harness retriever.index",
    ),
    Command(
        "stages.serve",
        "Serves the retriever to other trainers",
        "retriever.index=my-index port=8000",
        "retriever.index retriever data.corpus host port serve.token_env",
    ),
    Command(
        "stages.export",
        "Readies a run's models for any server, and its data for other trainers",
        "run_dir=runs/quickstart",
        "run_dir",
        "export",
        "serve_agent {run}",
    ),
)
COMMANDS = {command.name: command for command in _ALL}


def answer_module_help() -> None:
    """Answer `python -m <one of our commands> --help`. Other programs that import us go on."""
    # While a module is being found, `argv[0]` is "-m", so its name must come from `orig_argv`.
    # That list ends with the same arguments as `argv`, and the name stands just before them.
    if not 0 < len(sys.argv) < len(sys.orig_argv):
        return
    module = sys.orig_argv[-len(sys.argv)]
    for command in _ALL:
        if command.module == module:
            command.answer_help()


def overview() -> str:
    listed = (f"  {c.name:<12}{c.module:<20}{c.summary}" for c in _ALL)
    return "\n".join(
        [
            "SmartSearch trains search agents to write better queries.\n",
            "smartsearch <command> [key=value ...], or python -m <module> [key=value ...]\n",
            *listed,
            "\nEach command has its own --help.",
        ]
    )


def _columns(rows: Iterable[tuple[str, str]]) -> list[str]:
    return [
        textwrap.fill(text, _WIDTH, initial_indent=f"  {key:<25}", subsequent_indent=" " * 27)
        for key, text in rows
    ]
