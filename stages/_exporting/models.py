"""Makes a run's models ready for any server, and writes their cards."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import msgspec

from smartsearch.agent import Model
from smartsearch.agent import _tags as tags
from smartsearch.agent._model import renderer_of
from smartsearch.agent._native import NativeRenderer
from smartsearch.evaluation._scoreboard import Scoreboard
from smartsearch.evaluation._summary import Scores
from smartsearch.llm._chat_wire import write_tool
from smartsearch.runs._funnel import read_funnels
from smartsearch.runs._step import is_step
from smartsearch.runs._stored import our_path, write_whole
from smartsearch.train._jobs import LAST
from stages import _build as build
from stages._cli import run_info
from stages._config import STAGES
from stages._experiment import Experiment

_TAG = "smartsearch-model-card"
_TRAINED_ON = {
    "sft": ("teacher trajectories", "screened trajectories"),
    "dpo": ("pairs", "preference pairs"),
    "rl": ("hard questions", "hard questions"),
}


def export_model(experiment: Experiment, stage: str) -> Path | None:
    """Its folder, if this run has that model. The weights stay as they are."""
    if not is_step(folder := experiment.run.folder / stage / "model"):
        return None
    model, tools = Model(folder), build.tool_specs(experiment.config, experiment.loaded)
    renderer = renderer_of(model.tokenizer, model.spec)
    renderer.export(folder, tools)
    last = folder.with_name("training") / LAST
    if last.is_dir():
        renderer.export(last, tools)
    options = ""
    if isinstance(renderer, NativeRenderer):
        options = f" --enable-auto-tool-choice --tool-call-parser {renderer.vllm_parser}"
    card = _card(experiment, stage, model.spec, tools, options)
    place = our_path(folder / "README.md", lambda path: _TAG.encode() in path.read_bytes())
    if not place.exists() or place.read_bytes() != card.encode():
        write_whole(place, [card.encode()])
    return folder


def _card(
    experiment: Experiment, stage: str, spec: tags.ProtocolSpec, tools: tags.Tools, options: str
) -> str:
    config, data = experiment.config, experiment.config.data
    info = run_info.read(experiment.run.folder)
    base = _public(origin := info.origin if info else config.model.path)
    about = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": [_TAG]}
    about |= {"base_model": base} if base == origin else {}
    sources = _names(config.traces or data.train)
    text = Path(__file__).with_name("card.md.jinja").read_text(encoding="utf-8")
    card: jinja2.Template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return card.render(
        front_matter=msgspec.yaml.encode(about).decode(),
        name=f"{config.name}, after {stage}",
        method=config.method,
        base=base,
        stages=dict(_stages(experiment, stage)),
        questions="a generated world" if data.world else sources,
        corpus="that world" if data.world else _names(data.corpus, "the run's passages"),
        retriever=config.retriever,
        encoder=_public(config.retriever.encoder),
        scores=list(_scores(experiment.run.folder, stage)),
        spec=spec,
        tools=json.dumps(list(map(write_tool, tools))),
        stops=", ".join(f"`{stop}`" for stop in tags.stops(tools)),
        vllm_options=options,
    )


def _public(name: str) -> str:
    """A card is sent on, so it holds no path of this machine."""
    is_local = name.startswith(("/", ".", "~")) or Path(name).exists()
    return "/".join(Path(name).parts[-2:]) + " (a local folder)" if is_local else name


def _names(files: str | Sequence[str] | None, otherwise: str = "not recorded") -> str:
    named = [files] if isinstance(files, str) else files or ()
    return ", ".join(f"`{Path(name).name}`" for name in named) or otherwise


def _stages(experiment: Experiment, last: str) -> Iterator[tuple[str, str]]:
    runs = [experiment.run.folder, *filter(None, [experiment.run.earlier])]
    order = ("sft", "dpo", "climb") if last == "climb" else STAGES
    for stage in order[: order.index(last) + 1]:
        for folder in [run / stage for run in runs if (run / stage / "model").is_dir()][:1]:
            funnel, unit = _TRAINED_ON.get(stage, ("", ""))
            counts = read_funnels(folder).get(funnel)
            yield stage, f"{counts['kept']} {unit}" if counts else "its own rollouts"


def _scores(run: Path, stage: str) -> Iterator[tuple[object, ...]]:
    def figure(scores: Scores, name: str) -> str:
        interval = scores.intervals.get(name)
        bounds = " ({:.3f} to {:.3f})".format(*interval) if interval else ""
        return f"{getattr(scores, name):.3f}{bounds}"

    for entry, scores in Scoreboard(run).entries().items():
        questions, _, model = entry.rpartition("/")
        if model == stage:
            yield questions or "held out", scores.n, figure(scores, "em"), figure(scores, "f1")
