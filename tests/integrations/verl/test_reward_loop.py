"""verl's own configuration, dataset and reward worker, from our export to a reward."""

import asyncio
import os
import subprocess
import sys

import datasets
import pytest
import ray
import torch
from hidden_tasks import TASKS
from hydra import compose, initialize_config_module
from serving import Server, write_tasks
from snippets import snippets
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from verl import DataProto
from verl.experimental.reward_loop import RewardLoopWorker, migrate_legacy_reward_impl
from verl.utils.dataset.rl_dataset import RLHFDataset, collate_fn

from soundproof.integrations.shared import close_graders
from soundproof.integrations.verl import NotGraded, export_verl

KWARGS = "++reward.custom_reward_function.reward_kwargs"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a tokenizer with one token for each byte."""
    folder = tmp_path_factory.mktemp("verl")
    vocabulary = {byte: index for index, byte in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    raw = Tokenizer(models.BPE(vocabulary, []))
    raw.pre_tokenizer, raw.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=raw, eos_token="<eos>", chat_template=template)
    tokenizer.save_pretrained(folder / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(datasets.config, "HF_DATASETS_CACHE", folder / "cache")
        yield folder
    close_graders()
    assert not ray.is_initialized()


@pytest.fixture(scope="module")
def documented(folder):
    """Runs the manual's commands, and gives the trainer's arguments in place of starting it."""
    [script] = snippets("verl.md", "sh")
    commands = (
        'soundproof() { "$PYTHON" -m soundproof "$@"; }; python3() { printf "%s\\n" "$@" > arguments; }'
    )
    environment = os.environ | {"PYTHON": sys.executable}
    subprocess.run(["sh", "-ec", f"{commands}\n{script}"], env=environment, check=True)
    flag, module, *overrides = (folder / "arguments").read_text().splitlines()
    assert (flag, module) == ("-m", "verl.trainer.main_ppo")
    return [*overrides, f"actor_rollout_ref.model.path={folder / 'model'}"]


@pytest.fixture(scope="module")
def ours(folder, documented):
    export_verl(tasks := write_tasks(folder, TASKS), folder / "ours.parquet", system="Be brief.")
    return [*documented, "data.train_files=ours.parquet", f"{KWARGS}.source={tasks}"]


def rewards(overrides, *responses, prompt="Prove it.", end="<eos>"):
    """Each response is a task's id and a text."""
    with initialize_config_module("verl.trainer.config", version_base=None):
        config = migrate_legacy_reward_impl(compose("ppo_trainer", overrides))

    async def score():
        worker = RewardLoopWorker(config)
        tokenizer = worker.input_tokenizer
        dataset = RLHFDataset(config.data.train_files, tokenizer, config.data)
        rows = {row["reward_model"]["ground_truth"]: row for row in dataset}
        assert all(row["raw_prompt"][-1]["role"] == "user" for row in rows.values())
        encoded = tokenizer([text + end for _, text in responses], padding=True, return_tensors="pt")
        batch = collate_fn([rows[task_id] for task_id, _ in responses])
        prompts = tokenizer([prompt] * len(responses), return_tensors="pt").input_ids
        batch |= {"prompts": prompts, "responses": encoded.input_ids}
        batch["attention_mask"] = torch.cat([torch.ones_like(prompts), encoded.attention_mask], dim=1)
        return await worker.compute_score_batch(DataProto.from_single_dict(batch))

    return asyncio.run(score())


def verls_own(manager):
    return ["reward.reward_manager.source=register", f"reward.reward_manager.name={manager}"]


def scores(results):
    return [result["reward_score"] for result in results]


def test_the_manuals_commands_reward_a_proof_and_nothing_else(documented):
    texts = "<think>Linear.</think>\n```lean\nby omega\n```", "by sorry", "by exact ⟨⟩", ""
    results = rewards(documented, *(("arithmetic/double-add", text) for text in texts))
    assert scores(results) == [1, 0, 0, 0]
    extras = [result["reward_extra_info"] for result in results]
    assert [extra["reason"] for extra in extras[:3]] == ["accepted", "sorry", "compile_error"]
    assert all(list(extra) == ["score", "acc", "ungraded", "reason"] for extra in extras)


def test_a_server_gives_the_same_rewards(folder, ours):
    responses = ("comm", "by omega"), ("007", "fun _ ↦ rfl"), ("comm", "by sorry")
    with Server(write_tasks(folder / "model", TASKS[:3])) as server:
        assert scores(rewards([*ours, f"{KWARGS}.source={server.url}"], *responses)) == [1, 1, 0]
    assert scores(rewards(ours, *responses)) == [1, 1, 0]


def test_a_draft_earns_nothing_in_reasoning_that_the_template_opened(ours):
    draft = "comm", "This should do:\n```lean\nby omega\n```"
    assert scores(rewards(ours, draft, prompt="Prove it.<think>\n", end="")) == [0]
    assert scores(rewards(ours, draft, end="")) == [1]


@pytest.mark.parametrize("manager", [[], verls_own("naive"), verls_own("dapo")])
def test_what_cannot_be_graded_raises(ours, manager):
    with pytest.raises(NotGraded, match="broken_task"):
        rewards([*ours, *manager], ("broken", "by simp"))


def test_a_chosen_score_is_marked_as_ungraded(ours):
    results = rewards([*ours, f"{KWARGS}.on_error=0"], ("broken", "by simp"), ("comm", "by sorry"))
    assert scores(results) == [0, 0]
    assert [result["reward_extra_info"]["ungraded"] for result in results] == [1, 0]


def test_the_rate_limited_manager_hides_it_as_the_manual_says(ours):
    [result] = rewards([*ours, *verls_own("rate_limited")], ("broken", "by simp"))
    assert result["reward_score"] == 0
    assert set(result["reward_extra_info"]) == {"error", "acc"}
