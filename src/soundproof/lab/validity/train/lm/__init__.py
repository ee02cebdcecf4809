"""Fine-tuning a causal language model into the `lm` model."""
