# One GPU. RL samples with vLLM, so it needs the `gpu` extra.
device: cuda
gradient_checkpointing: true
prefix_cache_mb: 8192
