# @package _global_
# All three stages on two CPU cores, in the generated world.
defaults:
  - override /model: smollm2_135m
  - override /data: world

name: quickstart
hardware: {prefix_cache_mb: 600}
retriever: {encoder: intfloat/e5-small-v2, top_k: 1}
judge: {max_repeated: 0}
agent: {max_searches: 4, response_tokens: 320, turn_tokens: 40}
eval: {max_searches: 4, response_tokens: 320}
# A careless query passes screening whenever it is lucky, so the SFT model learns to make them.
teacher: {careless_rate: 0.75, fault_rate: 0.03}
sft:
  questions: 160
  train: {learning_rate: 1.5e-4, epochs: 1, batch_size: 2}
dpo:
  questions: 64
  train: {learning_rate: 5e-4, epochs: 1, batch_size: 2}
rl:
  questions: 4
  attempts: 2
  wave: 32
  learning_rate: 5e-6
  epochs: 1
  batch_size: 2
  mini_batch_size: 2
