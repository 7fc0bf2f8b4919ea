# @package _global_
# The paper's ablations on a tiny model. These values were chosen on seed 0's validation questions.
# The rates of DPO and RL are the highest tried that left the arms short of the ceiling.
defaults:
  - override /model: lab
  - override /data: world
  - override /retriever: bm25

name: lab
method: paper
data:
  valid_share: 0.15
  world: {train: 2000, eval: 500, namesake_share: 0.65}
hardware: {precision: fp32, micro_batch_size: 64, sampler_batch_size: 128, in_flight: 128}
retriever: {top_k: 1}
judge: {max_repeated: 0, reply_tokens: 24, max_tokens: 512}
agent: {max_searches: 4, response_tokens: 256, turn_tokens: 24}
eval: {max_searches: 4, response_tokens: 256}
teacher: {careless_rate: 0.88, fault_rate: 0.05}
distill:
  instructions: Judge.
  samples: 2
  test_samples: 1
  fault_rate: 0.1
  advised_rounds: 600
  test_rounds: 200
  train: {learning_rate: 1e-3, epochs: 3, batch_size: 32}
sft:
  samples: 4
  train: {learning_rate: 1e-3, epochs: 2, batch_size: 16}
dpo:
  questions: 400
  train: {learning_rate: 1e-3, epochs: 1, batch_size: 16}
rl:
  questions: 96
  wave: 512
  learning_rate: 3e-5
  epochs: 1
  batch_size: 8
  mini_batch_size: 8
  save_every: 100
  valid_questions: 0      # the last step is scored, so that no arm gains by a lucky checkpoint
climb: {rounds: 3, least_pool: 4}   # not tuned
