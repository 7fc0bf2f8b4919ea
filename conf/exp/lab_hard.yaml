# @package _global_
# A world in which SFT cannot do well: its teacher mostly cannot tell namesakes apart.
# The rates are the best tried on seed 0's validation questions. With these sizes, stages 2 and 3
# together sample as many tokens as plain GRPO does alone.
defaults:
  - override /model: lab
  - override /data: world
  - override /retriever: bm25

name: lab_hard
data:
  valid_share: 0.1
  world: {train: 1900, eval: 400, most_hops: 3, namesake_share: 0.5, disputed_share: 0.2}
hardware: {precision: fp32, micro_batch_size: 64, sampler_batch_size: 128, in_flight: 128}
retriever: {top_k: 1}
judge: {max_repeated: 0, reply_tokens: 24, max_tokens: 512}
agent: {max_searches: 5, response_tokens: 320, turn_tokens: 32}
eval: {max_searches: 5, response_tokens: 320}
teacher: {unskilled_rate: 0.85, fault_rate: 0.15}
sft:
  samples: 3
  train: {learning_rate: 2e-3, epochs: 3, batch_size: 16}
dpo:
  questions: 100
  train: {learning_rate: 1e-2, epochs: 1, batch_size: 4}
rl:
  questions: 40
  wave: 256
  learning_rate: 4e-4
  epochs: 1
  batch_size: 8
  mini_batch_size: 8
  save_every: 2
  valid_questions: 190
