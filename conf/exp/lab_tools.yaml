# @package _global_
# What the arms whose names begin with tools_ share. Each brings its own world.
defaults:
  - override /model: lab
  - override /data: world
  - override /retriever: bm25

name: lab_tools
method: best
pretrain: {tools: true}
data:
  valid_share: 0.1
  world: {train: 1500, eval: 300, namesake_share: 0}
hardware: {precision: fp32, micro_batch_size: 64, sampler_batch_size: 128, in_flight: 128}
retriever: {top_k: 1, extracts: false}
judge: {max_repeated: 0}
teacher: {reasons: false}
agent: {max_searches: 4, response_tokens: 256, turn_tokens: 32}
eval:
  max_searches: ${agent.max_searches}
  response_tokens: ${agent.response_tokens}
sft:
  headroom_questions: 0
  train: {learning_rate: 2e-3, epochs: 3, batch_size: 16}
rl:
  questions: 96
  attempts: 0
  learning_rate: 1e-4
  kl: 0
  epochs: 1
  batch_size: 8
  mini_batch_size: 8
  save_every: 100
  valid_questions: 0
