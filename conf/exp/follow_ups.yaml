# @package _global_
# A searcher for questions in dialogues, on two CPU cores. Name the files in data.train, .valid, .eval and .corpus.
defaults:
  - override /model: smollm2_135m
  - override /retriever: bm25
  - override /teacher: wordings
  - override /judge: gold
  - override /rewriter: wordings

name: follow_ups
model: {instructions: Search.}
hardware: {micro_batch_size: 16}  # whole query groups, whose prefixes are then computed once
retriever: {top_k: 3}
searcher: {enabled: true, exchanges: 3, turn_words: 20, wording: recent_twice, plain_weight: 1.5}
# Any cooler, and the queries of a group soon become all the same.
agent: {response_tokens: 32, turn_tokens: 24, temperature: 1.2}
eval: {response_tokens: 32}
sft:
  questions: 1500
  headroom_questions: 60
  train: {learning_rate: 2e-4, epochs: 1, batch_size: 8}
dpo:
  questions: 64
  query_groups: 8
  lora_rank: 16
  likelihood: 1.0
  train: {learning_rate: 3e-4, epochs: 1, batch_size: 4}
rl:
  questions: 496          # twice as many gain no more
  attempts: 0
  query_groups: 1
  refills: 2
  learning_rate: 3e-5
  verl: [actor_rollout_ref.actor.optim.lr_scheduler_type=cosine]
  kl: 0
  epochs: 1
  batch_size: 16
  mini_batch_size: 4
  valid_questions: 0      # the rate has decayed by the last step, so that one is kept
