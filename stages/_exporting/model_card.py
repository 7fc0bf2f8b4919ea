"""Makes a run's models ready for any server, and writes their cards."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
import msgspec

from smartsearch.agent import Model, NativeRenderer, ProtocolSpec, Tools, make_renderer, stops
from smartsearch.evaluation import card_tables
from smartsearch.llm import write_tool
from smartsearch.runs import STAGES, Run, is_step, our_path, read_funnels, write_whole
from smartsearch.train import LAST
from stages import _build as build
from stages import _run_info as run_info
from stages._config import TrainingConfig
from stages._experiment import Training

_TAG = "smartsearch-model-card"  # It tells our README.md from one that the user wrote.
# For each stage, the funnel that counts its training data, and what a card calls that data.
_TRAINED_ON = {
    "sft": ("teacher trajectories", "screened trajectories"),
    "dpo": ("pairs", "preference pairs"),
    "rl": ("hard questions", "hard questions"),
}


def export_model(experiment: Training, stage: str) -> Path | None:
    """Give a stage's model its chat template and its card. The weights stay as they are.

    Return its folder, or None if this run has no such model.
    """
    folder = experiment.run.folder / stage / "model"
    if not is_step(folder):
        return None
    model = Model(folder)
    tools = build.tool_specs(experiment.config, experiment.loaded)
    renderer = make_renderer(model.tokenizer, model.spec)
    renderer.export(folder, tools)
    last_weights = folder.with_name("training") / LAST
    if last_weights.is_dir():
        renderer.export(last_weights, tools)

    vllm_options = ""
    if isinstance(renderer, NativeRenderer):
        vllm_options = f" --enable-auto-tool-choice --tool-call-parser {renderer.vllm_parser}"
    card = _card(experiment.config, experiment.run, stage, model.spec, tools, vllm_options).encode()
    readme = our_path(folder / "README.md", lambda path: _TAG.encode() in path.read_bytes())
    if not readme.exists() or readme.read_bytes() != card:
        write_whole(readme, [card])
    return folder


def _card(
    config: TrainingConfig,
    run: Run,
    stage: str,
    spec: ProtocolSpec,
    tools: Tools,
    vllm_options: str,
) -> str:
    """Return the model card's Markdown."""
    info = run_info.read(run.folder)
    origin = info.origin if info else config.model.path
    base = _public_name(origin)
    metadata = {"library_name": "transformers", "pipeline_tag": "text-generation", "tags": [_TAG]}
    if base == origin:  # The Hub accepts only its own names here, and no local folder.
        metadata["base_model"] = base
    if config.data.world:
        questions = "a generated world"
        corpus = "that world"
    else:
        unnamed = "written by a model" if config.data.synthesizes else "not recorded"
        questions = _file_names(config.traces or config.data.train) or unnamed
        corpus = _file_names(config.data.corpus) or "the run's passages"

    text = Path(__file__).with_name("card.md.jinja").read_text(encoding="utf-8")
    card: jinja2.Template = jinja2.Template(text, trim_blocks=True, keep_trailing_newline=True)
    return card.render(
        front_matter=msgspec.yaml.encode(metadata).decode(),
        name=f"{config.name}, after {stage}",
        method=config.method,
        base=base,
        stages=dict(_training_data(run, stage)),
        questions=questions,
        corpus=corpus,
        retriever=config.retriever,
        encoder=_public_name(config.retriever.encoder),
        tables=card_tables(run.folder, stage),
        is_searcher=config.searcher.enabled,
        spec=spec,
        tools=json.dumps([write_tool(tool) for tool in tools]),
        stops=", ".join(f"`{stop}`" for stop in stops(tools)),
        vllm_options=vllm_options,
    )


def _public_name(model: str) -> str:
    """Return a model's name with no full path of this machine, because a card is sent on."""
    if model.startswith(("/", ".", "~")) or Path(model).exists():
        return "/".join(Path(model).parts[-2:]) + " (a local folder)"
    return model


def _file_names(files: str | Sequence[str] | None) -> str:
    if isinstance(files, str):
        files = [files]
    return ", ".join(f"`{Path(file).name}`" for file in files or ())


def _training_data(run: Run, last: str) -> Iterator[tuple[str, str]]:
    """Yield each stage up to `last` that gave a model, with what it was trained on."""
    runs = [run.folder, run.earlier] if run.earlier else [run.folder]
    order = ("sft", "dpo", "climb") if last == "climb" else STAGES
    for stage in order[: order.index(last) + 1]:
        folders = [folder / stage for folder in runs if (folder / stage / "model").is_dir()]
        if folders:
            funnel, unit = _TRAINED_ON.get(stage, ("", ""))
            counts = read_funnels(folders[0]).get(funnel)
            yield stage, f"{counts['kept']} {unit}" if counts else "its own rollouts"
