import asyncio
import math
from collections import defaultdict
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from transformers import AutoModelForCausalLM

from judge._harvest import tally
from smartsearch.agent import Limits
from smartsearch.agent import _tags as tags
from smartsearch.base import digest
from smartsearch.base._errors import NothingToTrainOnError
from smartsearch.llm import SamplingRequest
from smartsearch.llm._local.sampler import LocalSampler
from smartsearch.records import ContextReset, Graded, Group, Reward
from smartsearch.runs._climb_rounds import read_rounds
from smartsearch.runs._record_file import RecordFile
from smartsearch.train import GrpoSettings
from smartsearch.train import _jobs as jobs
from smartsearch.train._verl_rollouts import RolloutManager
from smartsearch.train._verl_sampler import SESSION, VerlSampler
from smartsearch.train._verl_settings import overrides
from stages import climb
from stages._cli.command import open_experiment
from stages._cli.loading import load_config

from support import models
from support.commands import PYTHONPATH, built_and_model, read_json, read_json_lines, refusal, run
from support.records import GOOD, graded, searched, trajectory
from support.riddles import QUESTIONS, RIGHT

PLUGINS = "smartsearch.train._verl_plugin.without_trl,smartsearch.train._verl_plugin.cpu_backend"
PROBES = "support.loss_probe,support.slow_sampler"
CAP = 1.2


def harvest(*members, least_calls=2):
    (question,) = tally([Group(1, members, (), ())], least_calls)
    return question.fault(0.5) or len(question.shortest.exchanges)


def test_the_harvest_is_the_shortest_success_at_a_rarely_solved_question():
    wrong, solved_in = graded(False), lambda calls: graded(True, *[GOOD] * calls)
    assert harvest(wrong, wrong) == "never solved"
    assert harvest(wrong, solved_in(2), solved_in(2)) == "solved too often"
    assert harvest(*[wrong] * 3, solved_in(4), solved_in(1), solved_in(3)) == 3
    assert harvest(wrong, solved_in(1)) == "with no sound success of enough calls"
    branch = replace(solved_in(2).trajectory, parent_id="t")
    assert harvest(wrong, replace(solved_in(2), trajectory=branch)) == "never solved"


def test_an_interrupted_request_gives_its_prefix_and_goes_on_from_it(untrained_model, protocol):
    sampler = LocalSampler(str(untrained_model), protocol.tokenizer, batch_size=1)
    request = SamplingRequest((5, 6, 7), 40)

    async def interrupt_and_resume():
        running = [asyncio.create_task(sampler.sample(request)) for _ in range(2)]
        for _ in range(2):  # Until the first pass has begun.
            await asyncio.sleep(0)
        await sampler.interrupt()
        begun, waiting = await asyncio.gather(*running)
        rest = SamplingRequest(request.prompt + begun.ids, 40 - len(begun.ids))
        return begun, waiting, await sampler.sample(rest), await sampler.sample(request)

    begun, waiting, rest, whole = asyncio.run(interrupt_and_resume())
    assert (begun.interrupted, waiting.interrupted, rest.interrupted) == (True, True, False)
    assert (len(begun.ids), len(waiting.ids)) == (1, 0)
    assert begun.ids + rest.ids == whole.ids


def test_a_stop_string_that_an_interruption_cut_in_two_still_ends_the_turn(protocol):
    turn, overrun = map(protocol.tokenizer.encode, ("<search>tower</search>", " and so on"))

    async def generate(_session, **_request):
        ids, versions = turn + overrun, {"min_global_steps": 3, "max_global_steps": 4}
        return SimpleNamespace(token_ids=ids, log_probs=[-1.0] * len(ids), extra_fields=versions)

    sampler = VerlSampler(protocol.tokenizer, True, 4096, SimpleNamespace(generate=generate))
    SESSION.set(("s", versions := set()))
    sample = asyncio.run(sampler.sample(SamplingRequest((1,), 99, stop=tags.stops(()))))
    assert (sample.ids, len(sample.logprobs), versions) == (turn, len(turn), {3, 4})


def test_the_binary_reward_asks_the_judge_about_answers_alone(
    careless_model, riddle_settings, server
):
    binary = ("correctness=judge", "judge.rounds=false", "reward.process=false", "reward.format=0")
    settings = (*riddle_settings, *binary, *server.settings("judge"))
    built, model = built_and_model(careless_model, *settings, "rl.branches=0")
    built.prepare_search()  # The trainer only opens the index.
    group = asyncio.run(built.rollouts(model).group(QUESTIONS[0], 1))
    assert "tuba" in {member.trajectory.answer for member in group.members}
    assert {reward.total for reward in group.rewards} == {1}  # This judge accepts "tuba" too.
    assert all("Candidate: " in body["messages"][-1]["content"] for body in server.bodies)
    model_path = f"model.path={careless_model}"
    assert "no verdicts for rewriting" in refusal(
        "stages.check", *settings, model_path, "stages=[rl]"
    )


@pytest.fixture(scope="module")
def climbed(careless_model, riddle_settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("climb")
    settings = (
        *(*riddle_settings, f"model.path={careless_model}", f"run_dir={folder}"),
        *("rl.attempts=0", "rl.epochs=2", "rl.kl=0", "rl.oversample=2", f"rl.importance_cap={CAP}"),
        "rl.credit=trajectory",  # The probe divides by each token's advantage.
        # At higher rates one round solves the riddles, and the second has nothing to learn.
        *("rl.learning_rate=1e-4", "sft.train.learning_rate=3e-5"),
        *("hardware.sampler_batch_size=4", "hardware.micro_batch_size=8", "climb.rounds=2"),
        *("climb.least_calls=1", "climb.least_pool=1", "climb.most_pass_rate=0.9"),
        f'rl.verl=["actor_rollout_ref.model.external_lib=[{PLUGINS},{PROBES}]"]',
    )
    probes = {"LOSS_PROBE": f"{folder}/loss.jsonl", "SAMPLER_PROBE": f"{folder}/sampler.jsonl"}
    run("stages.climb", *settings, env={**probes, "PYTHONPATH": PYTHONPATH})
    return folder, settings


def expected_weights(sequence, old_logprobs):
    sampled = (sequence.logprobs.get(n) for n, bit in enumerate(sequence.mask) if bit)
    pairs = zip(sampled, old_logprobs, strict=True)
    return [1 if then is None else min(math.exp(now - then), CAP) for then, now in pairs]


@pytest.mark.slow
def test_an_interrupted_rollout_resumes_and_each_token_gets_its_weight(climbed, protocol):
    folder, _ = climbed
    steps_of, sequences = defaultdict(set), defaultdict(list)
    for text, logprob, step in read_json_lines(folder / "sampler.jsonl"):
        steps_of[text, logprob].add(step)
    for file in folder.glob(f"climb/*/rl/training/{jobs.GROUPS}"):
        for member in (member for group in RecordFile(file, Group) for member in group.members):
            (sequence,) = protocol.training_sequences(member.trajectory)
            sequences[tuple(sequence.ids), sum(sequence.mask)].append(sequence)

    resumed, resumed_branches = [], 0
    for ids, old, weights in read_json_lines(folder / "loss.jsonl"):
        # Rollouts from several steps may have the same tokens.
        alike = [(expected_weights(s, old), s) for s in sequences[tuple(ids), len(old)]]
        expected, sequence = min(alike, key=lambda pair, seen=weights: math.dist(pair[0], seen))
        assert weights == pytest.approx(expected, 1e-3)
        steps = [steps_of[digest(ids[: n + 1]), p] for n, p in sequence.logprobs.items()]
        assert all(steps)  # Each token has kept the very log-prob that the sampler gave it.
        if min(map(max, steps)) < max(map(min, steps)):
            resumed += weights
            resumed_branches += len(steps) < len(weights)
    assert resumed_branches
    assert max(abs(weight - 1) for weight in resumed) > 0.01

    training = folder / "climb/1/rl/training"
    cap = f"algorithm.rollout_correction.rollout_is_threshold={CAP}"
    assert cap in overrides(jobs.RlJob.read(training), training)
    history = [row for rl in folder.glob("climb/*/rl/training") for row in jobs.read_history(rl)]
    assert max(row["data"]["training/off_policy/trajectory_spans/max"] for row in history) > 1


@pytest.mark.slow
def test_a_climb_trains_on_its_harvest_and_resumes(climbed, protocol, browser):
    folder, settings = climbed
    first, _ = read_rounds(folder)
    examples = read_json_lines(folder / "climb/1/sft/training" / jobs.EXAMPLES)
    assert 0 < first.harvested == len(examples)
    groups = RecordFile(folder / "climb/1/rl/training" / jobs.GROUPS, Group)
    assert first.sampled_tokens == sum(group.sampled_tokens for group in groups) > 0
    solved = (trajectory(searched("tower", RIGHT), answer="harp", question=q) for q in QUESTIONS)
    successes = [sequence for t in solved for sequence in protocol.training_sequences(t)]
    harvested = [s for s in successes if list(s.ids) in (row["input_ids"] for row in examples)]
    assert harvested
    before, after = (folder / "climb/1" / stage / "model" for stage in ("rl", "sft"))
    assert models.loss(after, *harvested) < models.loss(before, *harvested)
    assert jobs.RlJob.read(folder / "climb/2/rl/training").model == str(after)
    scored = {"round_01_rl", "round_01_sft", "round_02_rl", "climb"}
    assert read_json(folder / "metrics.json").keys() == scored
    assert AutoModelForCausalLM.from_pretrained(folder / "climb/model").num_parameters()
    with browser.opening(folder / "report.html") as page:
        assert page.locator("#climb tr").count() == 3
        assert "round 01 sft against round 01 rl" in page.inner_text(".gains")

    printed = run("stages.climb", *settings, "climb.least_pool=5")
    assert "climb/1/rl/model: already trained" in printed
    assert "dried up" in printed
    assert read_json(folder / "metrics.json").keys() == {"round_01_rl", "climb"}


def test_a_dry_pool_gives_way_to_longer_questions_until_there_are_none(tmp_path, monkeypatch):
    pools = []

    def too_easy(_experiment, _model, _stage, questions):
        pools.append({len(question.hops) for question in questions})
        raise NothingToTrainOnError("All are solved.")

    monkeypatch.setattr(climb, "reinforce", too_easy)
    world = ("data=world", "data.world.train=30", "data.world.eval=1", "data.world.hops=4")
    config = load_config("climb", [*world, "climb.harder=5", f"run_dir={tmp_path}"])
    with open_experiment("climb", config) as experiment:
        train = experiment.data.splits.train
        train[:] = [replace(question, hops=question.hops[:2]) for question in train]
        with pytest.raises(NothingToTrainOnError):
            climb.climb(experiment, None)
    assert pools == [set(), {3}, {4}]


def test_a_rounds_tokens_include_those_of_the_groups_that_were_replaced(tmp_path):
    group = Group(1, (graded(False),) * 2, (Reward(0, 0, 0),) * 2, (), passed_over=(30, 12))
    (training := tmp_path / "climb/1/rl/training").mkdir(parents=True)
    RecordFile(training / jobs.GROUPS, Group).append("1", group)
    config = load_config("climb", ["data=world", f"run_dir={tmp_path}"])
    with open_experiment("climb", config) as experiment:
        _, outcome = climb.harvest(experiment.run, None, 1, "climb/1", config.climb)
    assert outcome.sampled_tokens == 42


def test_each_context_is_a_row_with_its_own_turns_credit(protocol):
    steps = (searched("first", RIGHT), ContextReset(), searched("second", RIGHT))
    member = Graded(trajectory(*steps, answer="harp"), True, (GOOD, GOOD))
    credits = ((1.0, 2.0, 3.0), (None, 4.0, 5.0))
    group = Group(1, (member, member), (Reward(1, 0, 0),) * 2, (), credits)
    (built := Future()).set_result(group)
    manager = object.__new__(RolloutManager)
    manager._job = SimpleNamespace(settings=GrpoSettings(), limits=Limits())
    manager._renderer, manager._advantages, manager._sampled = protocol, {}, {}
    rows = list(manager._rows(SimpleNamespace(uid="u", versions=set(), group=built), group))
    credited = {key: set(manager._advantages[key].tolist()) - {0} for key, _, _ in rows}
    assert credited == {"u_0_0": {1}, "u_0_1": {2, 3}, "u_1_0": {4, 5}}
    texts = [protocol.tokenizer.decode(fields["input_ids"].tolist()) for _, fields, _ in rows]
    assert ["first" in text for text in texts] == [True, False, False]
