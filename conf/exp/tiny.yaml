# @package _global_
# For tests and checks: a few steps of each stage, on an untrained model in model.path.
defaults:
  - quickstart
  - override /retriever: bm25
  - _self_

name: tiny
data:
  world: {eval: 8}
sft:
  questions: 144
  headroom_questions: 32
  train: {learning_rate: 1e-2, epochs: 10, batch_size: 8}
dpo:
  questions: 24
  train: {learning_rate: 1e-3, batch_size: 8}
rl: {questions: 2, attempts: 1, wave: 8, batch_size: 2, mini_batch_size: 2}
