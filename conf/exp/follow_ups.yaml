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
hardware: {micro_batch_size: 8}   # a whole query group, whose prefix is then computed once
retriever: {top_k: 3}
searcher: {enabled: true, exchanges: 3, turn_words: 12}
agent: {response_tokens: 32, turn_tokens: 24}
eval: {response_tokens: 32}
sft:
  questions: 400
  train: {learning_rate: 2e-4, epochs: 1, batch_size: 8}
dpo:
  questions: 100
  query_groups: 8
  lora_rank: 16
  likelihood: 1.0
  train: {learning_rate: 3e-4, epochs: 1, batch_size: 8}
rl:
  questions: 640
  attempts: 0
  query_groups: 1
  refills: 3
  learning_rate: 3e-5
  kl: 0
  epochs: 1
  batch_size: 16
  mini_batch_size: 4
  valid_questions: 230
