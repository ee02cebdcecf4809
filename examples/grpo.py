"""Trains SmolLM2-135M to prove easy Lean theorems on two CPU cores: a supervised warm start, then GRPO.

python examples/grpo.py --out build/grpo
"""

import argparse
import json
import os
import time
from pathlib import Path

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

import torch
from curve import plot, summarise
from datasets import Dataset
from easy_tasks import easy_tasks
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

from soundproof import Attempt, Engine, TaskSampler
from soundproof.integrations.trl import ProofReward

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRAINED_LAYERS = 10
PROOF_TOKENS = 16
ON_CPU = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False}
QUIET = {"report_to": "none", "save_strategy": "no", "disable_tqdm": True}


def prompt(task):
    """The model continues the theorem after `by`."""
    return task.challenge.removesuffix(" sorry")


def load():
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    # The backward pass stops at the lowest trained layer, which nearly halves the cost of a step.
    model.model.layers[-TRAINED_LAYERS:].requires_grad_(True)
    return model, tokenizer


def rewards_on(tasks, model, tokenizer, engine, samples):
    """Each task's rewards at temperature 1, as in training, or its one greedy reward if `samples` is 0."""
    asked = [task for task in tasks for _ in range(samples or 1)]
    how = {"do_sample": True, "temperature": 1.0, "top_k": 0} if samples else {"do_sample": False}
    proofs = []
    for start in range(0, len(asked), 48):
        inputs = tokenizer(
            [prompt(task) for task in asked[start : start + 48]], padding=True, return_tensors="pt"
        )
        output = model.generate(**inputs, max_new_tokens=PROOF_TOKENS, use_cache=True, **how)
        proofs += tokenizer.batch_decode(output[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    rewards = {task.id: [] for task in tasks}
    for verdict in engine.grade_many(
        Attempt(task_id=t.id, proof=p) for t, p in zip(asked, proofs, strict=True)
    ):
        if verdict.reward is None:
            raise SystemExit(f"{verdict.task_id} could not be graded: {verdict.message}")
        rewards[verdict.task_id].append(verdict.reward)
    return rewards


def warm_start(model, tokenizer, tasks, options):
    rows = Dataset.from_list([{"prompt": prompt(task), "completion": task.reference} for task in tasks])
    config = SFTConfig(
        options.out,
        num_train_epochs=2,
        per_device_train_batch_size=6,
        learning_rate=3e-4,
        seed=options.seed,
        **ON_CPU,
        **QUIET,
    )
    SFTTrainer(model, config, train_dataset=rows, processing_class=tokenizer).train()


def reinforce(model, tokenizer, engine, tasks, options, callback):
    reward = ProofReward(engine, sampler=TaskSampler(tasks, seed=options.seed))
    config = GRPOConfig(
        options.out,
        max_steps=options.steps,
        per_device_train_batch_size=options.batch,
        num_generations=6,
        max_completion_length=PROOF_TOKENS,
        learning_rate=5e-5,
        logging_steps=5,
        seed=options.seed,
        **ON_CPU,
        **QUIET,
    )
    rows = reward.dataset(chat=False, prompt=lambda name: prompt(engine.tasks[name]))
    GRPOTrainer(model, reward, config, rows, processing_class=tokenizer, callbacks=[callback]).train()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--out", type=Path, required=True, help="a folder for curve.json, curve.png and the model"
    )
    parser.add_argument("--warm", type=int, default=36, help="proofs shown in the warm start")
    parser.add_argument("--steps", type=int, default=60, help="GRPO steps")
    parser.add_argument("--batch", type=int, default=36, help="attempts in a step, in groups of 6")
    parser.add_argument(
        "--held-out", type=int, default=120, choices=range(2, 241), metavar="N", help="test tasks"
    )
    parser.add_argument("--samples", type=int, default=2, help="attempts at each test task")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    started, points = time.monotonic(), []
    set_seed(options.seed)
    tasks = easy_tasks(each=100)
    held_out, training = tasks[: options.held_out], tasks[options.held_out :]
    model, tokenizer = load()

    with Engine(tasks, timeout=5) as engine:

        def measure(stage, step=0, greedy=False):
            point = {"stage": stage, "step": step}
            point["sampled"] = rewards_on(held_out, model, tokenizer, engine, options.samples)
            if greedy:
                point["greedy"] = rewards_on(held_out, model, tokenizer, engine, 0)
            points.append(point | {"minutes": (time.monotonic() - started) / 60})
            (options.out / "curve.json").write_text(json.dumps(points))
            print(summarise(points), flush=True)

        class Measure(TrainerCallback):
            def on_step_end(self, args, state, control, **others):
                if state.global_step in (options.steps // 3, 2 * options.steps // 3):
                    measure("GRPO", state.global_step)

        measure("base")
        warm_start(model, tokenizer, training[: options.warm], options)
        measure("warm start", greedy=True)
        reinforce(model, tokenizer, engine, training, options, Measure())
        measure("GRPO", options.steps, greedy=True)

    plot(points, options.out / "curve.png")
    model.save_pretrained(options.out / "model")
    tokenizer.save_pretrained(options.out / "model")


if __name__ == "__main__":
    main()
