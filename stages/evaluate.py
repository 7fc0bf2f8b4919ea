"""Scores a run's models, the model in `model.path=`, or a file of `predictions=`."""

from smartsearch.data.files import locate
from smartsearch.data.predictions import read_predictions
from smartsearch.evaluation.summary import score_answers
from stages.scoring import save_scores, score_model, show_scores
from stages.wiring.command import run_command
from stages.wiring.workspace import Workspace


def main(workspace: Workspace) -> None:
    config = workspace.config
    questions = workspace.parts.data.splits.require(config.eval.split)
    if config.predictions:
        answers = read_predictions(locate(config.predictions), questions)
        save_scores(workspace, "predictions", score_answers(questions, answers))
    else:
        for name, model in workspace.models_to_examine().items():
            score_model(workspace, name, model)
    show_scores(workspace)


if __name__ == "__main__":
    run_command("evaluate", main, "writes")
