import shutil
from itertools import islice
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import yaml
from msgspec.structs import asdict, replace

from smartsearch.evaluation._intervals import mean_over_seeds
from smartsearch.lab._ablations import Trial, compare, load_trial, pool, save_trial
from smartsearch.lab._pretraining import readings
from smartsearch.lab._world import generate_world
from smartsearch.records import Tokens, Turn
from stages._cli.loading import load_config
from stages._cli.overrides import CONF

from support.commands import read_json, run
from support.records import trajectory

ARMS = sorted(path.stem for path in (CONF / "arm").glob("*.yaml"))


def config_of(arm):
    return load_config("ablate", ["+exp=lab", f"+arm={arm}"])


def trials(arm, *scores):
    """One for each seed, with that many of a hundred questions right."""
    config = config_of(arm).arm
    rows = ([float(n < score) for n in range(100)] for score in scores)
    return {str(seed): Trial(config, f"q{seed}", em, em, 2, 10, {}) for seed, em in enumerate(rows)}


def verdicts(**arms):
    return {(c.arm, c.against): c for c in compare(arms, pool(arms))}


WHOLE_METHODS = {"best_rl_no_dpo", "best_rl_as_paper"}
ABLATIONS = [a for a in ARMS if "_" in a.removeprefix("best_") and a not in WHOLE_METHODS]
ABLATIONS = [arm for arm in ABLATIONS if not arm.startswith("tools_")]


@pytest.mark.parametrize("name", [arm for arm in ARMS if arm.startswith("tools_")])
def test_an_arm_with_its_own_world_differs_from_its_rival_in_one_thing(name):
    config = config_of(name)
    for rival in map(config_of, config.arm.against):
        changed = {key for key, value in asdict(config).items() if value != getattr(rival, key)}
        assert len(changed - {"arm", "harness", "eval", "sft"}) == 1
        assert config.data == rival.data


@pytest.mark.parametrize("name", ABLATIONS)
def test_an_arm_changes_only_the_method_and_faces_its_own_stage(name):
    config = config_of(name)
    reference = config_of(config.arm.against[0])
    changed = {key for key, value in asdict(config).items() if value != getattr(reference, key)}
    ours = {"fresh_questions", "repair", "retriever", "teacher"} if "best" in name else set()
    assert {"arm"} < changed <= {"arm", "reward", "judge", config.arm.stage, *ours}
    assert config.arm.stages == reference.arm.stages


def test_an_arm_trains_up_to_its_stage_but_for_those_that_it_skips():
    stages = [config_of(name).arm.stages for name in ("sft", "best_rl", "best_rl_no_dpo")]
    assert stages == [["sft"], ["sft", "dpo", "rl"], ["sft", "rl"]]


def test_a_trial_counts_the_tokens_of_each_stage_that_its_arm_trained(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/format_1/run", tmp_path / "run")

    def trial(name):
        save_trial(folder, config_of(name).arm)
        return load_trial(folder)

    dpo, both, alone = map(trial, ("dpo", "rl", "best_rl_no_dpo"))
    assert dpo.all_tokens == dpo.sampled_tokens > 0
    assert alone.all_tokens == both.sampled_tokens > 0
    assert both.all_tokens == dpo.all_tokens + alone.all_tokens


def test_each_difference_from_the_paper_has_an_arm_that_undoes_it():
    configs = {name: config_of(name) for name in ARMS}
    for key, values in yaml.safe_load((CONF / "methods.yaml").read_text()).items():
        read = attrgetter(key)
        assert {"paper": read(configs["rl"]), "best": read(configs["best_rl"])} == values
        assert any(
            read(c) != read(configs["best_rl" if "best" in n else "rl"]) for n, c in configs.items()
        )


def test_a_verdict_is_paired_by_seed_and_set_against_the_paper():
    found = verdicts(
        rl=trials("rl", 30, 60, 90),
        rl_no_process=trials("rl_no_process", 25, 54, 85),
        rl_no_rewriting=trials("rl_no_rewriting", 35, 66, 95),
        rl_masked=trials("rl_masked", 28, 63),
    )
    assert {arm: c.verdict for (arm, _), c in found.items()} == {
        "rl_no_process": "as in the paper",
        "rl_no_rewriting": "reversed",
        "rl_masked": "no clear difference",
    }
    assert found["rl_no_process", "rl"].published == pytest.approx(-2.4)
    assert found["rl_no_process", "rl"].gain.mean == pytest.approx(-0.16 / 3)
    assert found["rl_masked", "rl"].gain.n == 2


def test_validation_curves_are_averaged_over_the_seeds():
    curves = ([(100, 0.2), (200, 0.4)], [(120, 0.4), (260, 0.8), (400, 0.9)])
    seeds = zip(trials("rl", 40, 90).items(), curves, strict=True)
    (row,) = pool({"rl": {seed: replace(t, validated=c) for (seed, t), c in seeds}}).values()
    assert np.allclose(row.validated, [(110, 0.3), (230, 0.6)])


def test_a_scores_interval_stays_within_its_scale():
    rows = pool({"sft": trials("sft", 0, 1, 30), "dpo": trials("dpo", 70, 99, 100)})
    assert rows["sft"].em.interval == pytest.approx((0, 0.5266), abs=1e-4)
    assert rows["dpo"].f1.interval == pytest.approx((0.4734, 1), abs=1e-4)


def test_arms_on_other_questions_are_not_paired():
    moved = {seed: replace(t, questions="other") for seed, t in trials("dpo", 60, 70).items()}
    assert not verdicts(sft=trials("sft", 50, 50), dpo=moved)


@pytest.mark.parametrize("same_questions", [False, True])
def test_an_interval_over_five_seeds_covers_the_truth(same_questions):
    chance, covered = np.random.default_rng(0), 0
    for _ in range(400):
        questions = chance.normal(0, 0.5, (1 if same_questions else 5, 100))
        runs = questions + chance.normal(0, 0.04, (5, 1)) + chance.normal(0, 0.1, (5, 100))
        low, high = mean_over_seeds(runs.tolist(), same_questions).interval
        covered += low <= 0 <= high
    assert 0.92 <= covered / 400 <= 0.98


def test_seeds_that_agree_by_chance_do_not_make_one_question_a_clear_loss():
    low, high = mean_over_seeds([[-1, *[1, -1] * 3, *[0] * 293]] * 3, False).interval
    assert low < 0 < high


def test_a_branch_pays_only_for_what_follows_its_fork():
    turns = [Turn(tokens=Tokens("t", (1,) * size, (0.0,) * size)) for size in (3, 5, 7)]
    fresh = trajectory(*turns)
    assert [replace(fresh, fork=fork).sampled_tokens for fork in (None, 1, 0)] == [15, 7, 12]


def test_pretraining_holds_no_search_and_no_page_about_a_runs_people():
    text = "\n".join(islice(readings(0, 2), 2000))
    assert "<search>" not in text
    pages = (page for seed in range(3) for page in generate_world(seed, 0, 200, 2, 0.5, 1).pages)
    assert not any(page.text in text for page in pages)


@pytest.mark.slow
def test_the_sweep_pretrains_once_and_ends_in_the_table(tmp_path):
    overrides = [
        *("+exp=lab", "+arm=sft,sft_no_process", "seed=7", f"run_dir={tmp_path}"),
        *("pretrain.width=16", "pretrain.readings=64", "data.limit=12", "sft.train.epochs=1"),
    ]
    printed = run("stages.ablate", *overrides)
    assert printed.count("== Pretraining ==") == 1
    assert printed.count("sft/demonstrations: already done") == 1
    assert "28.7 / 38.2" in printed
    table = read_json(tmp_path / "ablations.json")
    metrics = read_json(tmp_path / "seed=7+arm=sft/metrics.json")
    assert table["arms"]["sft"]["em_by_seed"] == {"7": metrics["sft"]["em"]}
    assert [(c["arm"], c["against"]) for c in table["comparisons"]] == [("sft_no_process", "sft")]
    assert (tmp_path / "ablations.png").read_bytes().startswith(b"\x89PNG")
    assert run("stages.ablate", *overrides).count("already trained") == 2
