# GRPO for an 8B prover on one node with eight 80 GB GPUs. NOT RUN: a starting point, untuned.
#
#   soundproof serve tasks.jsonl --project ~/mathlib-project --credit partial
#   accelerate launch --use_deepspeed --zero_stage 2 examples/prover.py --config examples/prover.yaml
tasks: http://127.0.0.1:8080
model_name_or_path: Goedel-LM/Goedel-Prover-V2-8B
dtype: bfloat16
use_peft: true
lora_r: 32
lora_target_modules: all-linear

output_dir: build/prover
bf16: true
gradient_checkpointing: true
use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.4
num_generations: 8
per_device_train_batch_size: 1
gradient_accumulation_steps: 32
max_completion_length: 8192
mask_truncated_completions: true
learning_rate: 1.0e-5
max_steps: 500
save_steps: 50
logging_steps: 1
report_to: none
