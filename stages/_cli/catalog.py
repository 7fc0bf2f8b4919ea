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
    "+exp": "A preset: quickstart, own_data, follow_ups, 2wiki, lab, lora_3b, paper, iris or yours",
    "run_dir": "The run's folder, by default runs/<preset>. A rerun resumes there",
    "from_run": "Another run's folder, whose models and finished steps are reused",
    "method": "The training method: best, or paper for the published one",
    "seed": "The random seed for sampling and training",
    "hardware": "The hardware layout: cpu, gpu24, gpu, gpu4, gpu8 or cluster",
    "model.path": "The name or folder of a Hugging Face model",
    "data.train": "Training questions with answers: CSV, xlsx, JSON, JSON Lines or parquet",
    "data.eval": "Held-out questions with answers: CSV, xlsx, JSON, JSON Lines or parquet",
    "data.corpus": "The text to search: a folder of documents, or a file of passages",
    "data.limit": "The most questions to use from each split, as a seeded sample",
    "data.pages": "Linked pages to make questions from: a folder, or a file of rows",
    "data.facts": "Facts about the pages: [FILE,...] of RDF, or of questions with evidence",
    "retriever": "The search backend: e5, bm25, hybrid, wiki18, serper, http, mcp and more",
    "retriever.index": "The folder that holds the search index",
    "retriever.encoder": "The model that encodes passages and queries",
    "retriever.top_k": "The number of passages that each search shows",
    "teacher": "The agent to imitate: scripted (needs gold hops), wordings, local or endpoint",
    "teacher.base_url": (
        "The URL of the teacher's OpenAI-compatible endpoint. Other roles, such as judge, also "
        "take base_url, model and api_key_env"
    ),
    "teacher.model": "The name of the teacher's model",
    "teacher.api_key_env": "The environment variable that holds the teacher's API key",
    "judge": (
        "What judges each search: reader, cross_encoder, evidence, gold, student, teacher, local, "
        "endpoint or custom"
    ),
    "rewriter": "What rewrites bad queries: judge, teacher, evidence, wordings, local or endpoint",
    "writer": "What writes questions: local, endpoint, teacher, or facts (needs linked pages)",
    "policy": "The model that answers: local, or endpoint with policy.base_url and policy.model",
    "harness": "The agent's loop: plain, as in training, or full, with extra steps",
    "correctness": "How answers are marked: f1, or judge. By default a model marks sentences",
    "traces": (
        "An agent's logs: a file, a folder of logs or a run folder. `grade` compares two that "
        "are given as [A,B]"
    ),
    "tool_names": "The names of the search tools in your logs, as [NAME,...]",
    "sheets": "The label sheets that people have filled in, as [FILE,...]",
    "agent.reads": "The agent's tools for reading pages: any of [open,find,scrape]",
    "agent.context": "What to do when the context is half full: keep, discard_all or notes",
    "sft.questions": "The number of questions that the teacher is given, by default all",
    "sft.train.learning_rate": "SFT's learning rate. sft.train also has epochs and batch_size",
    "dpo.questions": "The number of questions that DPO samples and repairs, by default all",
    "dpo.train.learning_rate": "DPO's learning rate. dpo.train also has epochs and batch_size",
    "rl.questions": "The most questions that RL trains on",
    "rl.attempts": "RL takes only questions that the model fails this many times. 0 takes any",
    "rl.draws": (
        "How RL draws questions: uniform, or pass_rate to favour those that the model solves half "
        "of the time"
    ),
    "rl.query_groups": (
        "The share of groups that compare single queries, and not whole rollouts. For code of your "
        "own, set +rl.advantage._target_=MODULE.CLASS or +reward.custom._target_=MODULE.CLASS"
    ),
    "rl.learning_rate": "RL's learning rate. rl also has epochs, batch_size and group_size",
    "reward.per_call": (
        "The penalty for each tool call. reward.trust and reward.freshness penalise untrusted and "
        "old sources"
    ),
    "climb.rounds": "The most rounds of RL to run",
    "climb.harder": (
        "The number of harder questions to make when too few are left to learn from. 0 ends the "
        "climb instead"
    ),
    "synthesis.passages": "The number of passages of data.corpus that each get a question",
    "synthesis.hops": "The number of pages that must be found to answer each question",
    "synthesis.questions": "The number of kept questions at which synthesis stops",
    "distill.model": "The model that the student starts from, by default model.path",
    "distill.encoder": (
        "A cross-encoder to train on the verdicts, so that distill.model only writes"
    ),
    "audit.slice_by": "The log's fields by which bad queries are counted, as [FIELD,...]",
    "audit.at_most.bad": "The share of bad queries above which the command exits with 1",
    "min_kappa": "The agreement (kappa) of two raters below which the command exits with 1",
    "benchmarks": (
        "The benchmarks to score on: local, web, browsecomp, browsecomp_zh, browsecomp_plus, "
        "deepsearchqa or hle"
    ),
    "predictions": "A file of answers to score in place of a model",
    "retriever_only": "If true, only the retriever is scored, against the gold passages",
    "eval.split": "The questions to score on: eval, or valid while you choose settings",
    "runs": "Other run folders to compare with, as [FOLDER,...]",
    "report_size": "The most trajectories that the report shows for each stage",
    "+arm": "The variants to compare: names from conf/arm, separated by commas",
    "stages": "The stages to check, by default [sft,dpo,rl]",
    "planted": "How many right cases and near misses each judge is tried on, by default 8",
    "question": "The question to answer, quoted for the shell",
    "history": 'The earlier questions and answers in turn, as ["Who?","Ada Moss."]',
    "host": "The address to listen on, by default 127.0.0.1",
    "port": "The port to listen on, by default 8000. 0 takes any free port",
    "serve.token_env": "The environment variable that holds a key, which clients must then send",
    "serve.log": "A file in which to log each question and search, for `grade`",
    "serve.link_base": "The address under which the documents are published, for links to them",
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
                f"smartsearch {self.name} [key=value ...], or python -m {self.module} [...]\n",
                f"{self.summary}.\n",
                f"  smartsearch {self.name} {self.example}\n\nKeys:",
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
        "Audits the searches in an agent's logs, and says what to fix first",
        "traces=log.jsonl",
        "traces tool_names judge retriever.index audit.slice_by audit.at_most.bad run_dir",
        "report.html verdicts.jsonl summary.json",
        "agreement {same}",
    ),
    Command(
        "judge.agreement",
        "Exports searches to label, or compares judges with the labels",
        "traces=log.jsonl sheets=[a.csv]",
        "traces sheets judge min_kappa run_dir",
        "sheet.csv agreement.json",
    ),
    Command(
        "judge.calibrate",
        "Calibrates a judge against people's labels",
        "traces=log.jsonl sheets=[a.csv]",
        "traces sheets judge run_dir",
        "calibration.json",
        "grade traces=LOG judge.calibration=FILE",
    ),
    Command(
        "stages.index",
        "Builds, imports or updates a search index",
        "data.corpus=notes/ retriever.index=my-index",
        "data.corpus retriever.index retriever retriever.encoder hardware",
        then="serve {same}",
    ),
    Command(
        "stages.synthesize",
        "Makes questions about your documents, or multi-hop ones from linked pages",
        "data.corpus=notes/ retriever=bm25",
        "data.corpus synthesis.passages data.pages data.facts writer synthesis.hops "
        "synthesis.questions run_dir",
        "train.jsonl eval.jsonl dropped.jsonl corpus.jsonl",
        "pipeline +exp=PRESET data.train=TRAIN data.eval=EVAL data.corpus=CORPUS",
    ),
    Command(
        "stages.check",
        "Lists the problems that would stop a run, without training",
        "+exp=quickstart",
        f"stages planted {_RUN} {_DATA}",
        then="pipeline {same}",
    ),
    Command(
        "stages.pipeline",
        "Trains a model by SFT, DPO and RL, and scores each stage",
        "+exp=quickstart",
        f"{_RUN} {_DATA} data.limit {_TEACHER} judge rewriter correctness agent.reads "
        "agent.context",
        "sft/model dpo/model rl/model metrics.json report.html",
    ),
    Command(
        "stages.sft",
        "Trains the model to imitate a teacher's good queries (stage 1)",
        "+exp=quickstart",
        f"{_RUN} {_DATA} {_TEACHER} traces judge sft.questions sft.train.learning_rate",
        "sft/model metrics.json",
        "dpo {same}",
    ),
    Command(
        "stages.dpo",
        "Trains the model to prefer rewrites of its bad queries (stage 2)",
        "+exp=quickstart",
        f"{_RUN} {_DATA} judge rewriter dpo.questions dpo.train.learning_rate",
        "dpo/model metrics.json",
        "rl {same}",
    ),
    Command(
        "stages.rl",
        "Trains by GRPO, rewarding right answers and good queries (stage 3)",
        "+exp=quickstart",
        f"{_RUN} {_DATA} judge rewriter rl.questions rl.attempts rl.draws rl.learning_rate "
        "rl.query_groups reward.per_call",
        "rl/model metrics.json",
        "report {run}",
    ),
    Command(
        "stages.climb",
        "Alternates RL with SFT on questions that the model rarely solves",
        "+exp=lab from_run=runs/lab run_dir=runs/climb",
        f"{_RUN} climb.rounds climb.harder data.pages writer rl.questions rl.learning_rate",
        "climb/model metrics.json report.html",
        "serve_agent {run}",
    ),
    Command(
        "judge.distill",
        "Trains a small model to judge and rewrite queries",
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
        "Writes an HTML report of a run's scores, curves and judged queries",
        "run_dir=runs/quickstart",
        "run_dir runs report_size",
        "report.html",
        'ask {run} question="..."',
    ),
    Command(
        "stages.ablate",
        "Measures what each part of the method adds, over several seeds",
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
        "question history run_dir policy harness data.corpus retriever.index",
        then="serve_agent {same}",
    ),
    Command(
        "stages.serve_agent",
        "Serves the whole agent to OpenAI, MCP and /retrieve clients",
        "run_dir=runs/quickstart port=8000",
        "run_dir host port serve.token_env serve.log serve.link_base policy harness "
        "retriever.index",
    ),
    Command(
        "stages.serve",
        "Serves the retriever to other trainers",
        "retriever.index=my-index port=8000",
        "retriever.index retriever data.corpus host port serve.token_env",
    ),
    Command(
        "stages.export",
        "Exports a run's models for serving and its data for other trainers",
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
