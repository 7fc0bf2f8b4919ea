# @package _global_
# All three stages on two CPU cores, in the generated world.
defaults:
  - override /model: smollm2_135m
  - override /data: world

name: quickstart
hardware: {prefix_cache_mb: 512}
retriever: {encoder: intfloat/e5-small-v2, top_k: 1}
judge: {max_repeated: 0, reply_tokens: 32, max_tokens: 1024}
distill:                  # with judge=student
  instructions: Judge searches.
  questions: 600
  rounds: 600
  test_rounds: 120
  train: {learning_rate: 1.5e-4, epochs: 1, batch_size: 4}
agent: {max_searches: 4, response_tokens: 320, turn_tokens: 40}
eval: {max_searches: 4, response_tokens: 320}
# A careless query passes screening whenever it is lucky, so the SFT model learns to make them.
teacher: {careless_rate: 0.75, fault_rate: 0.03, reasons: false}   # turns stay short
# Our best method keeps more of what it samples, so it needs fewer questions for as many steps.
sft:
  questions: ${by_method:80,64}
  headroom_questions: 0   # its 32 validation questions would say little
  train: {learning_rate: 1.5e-4, epochs: 1, batch_size: 2}
dpo:
  questions: ${by_method:28,20}
  train: {learning_rate: 5e-4, epochs: 1, batch_size: 2}
rl:
  questions: 3
  attempts: 2             # after one chance failure, a whole group is often right and teaches nothing
  wave: 24
  group_size: 4
  learning_rate: 5e-6
  epochs: 1
  batch_size: 3
  mini_batch_size: 1
  valid_questions: 0      # one step leaves nothing to choose from
