# @package _global_
# Iris's recipe. Name the questions and the corpus, and the endpoints of a teacher and a judge.
defaults:
  - override /teacher: endpoint
  - override /judge: endpoint
  - override /writer: teacher
  - override /summariser: teacher
  - override /hardware: cluster

name: iris
model:
  path: Qwen/Qwen3.6-35B-A3B
hardware:                 # 65 GiB of weights, and long sequences
  tensor_parallel: 4
  micro_batch_size: 1
  fused_logits: true
synthesis: {hops: 3}      # ours, as are the limits and all of RL's rates and sizes
agent: {max_searches: 50, response_tokens: 65536, reads: [scrape]}
eval: {max_searches: 50, response_tokens: 65536}
correctness: judge
judge: {rounds: false}
reward: {process: false, format: 0}
sft:
  screen_queries: false
  drop_loops: true
  drop_duplicates: true
  least_calls: 2
  fine_filter: {enabled: true}
  train: {epochs: 2, batch_size: 64, max_tokens: 262144}
rl: {attempts: 0, branches: 0, oversample: 2}
