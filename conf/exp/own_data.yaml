# @package _global_
# Your own documents, on a laptop. Name them in data.corpus, and any sheets in data.train and data.eval.
# With no data.train, questions are written from the documents.
# A large model in teacher.base_url and teacher.model teaches, judges and rewrites. With none, a small
# one runs here. On a GPU, +exp=lora_3b trains a model that can do far more.
defaults:
  - override /model: smollm2_135m
  - override /teacher: auto
  - override /judge: auto

# `if_documents_alone` gives its first value where there is neither a training sheet nor a large model.
# Then gold passages judge the queries, gold answers stand in where the teacher fails, and sampled
# queries take the place of a model's rewrites.
name: own_data
data: {valid_share: 0.1, synthesize: true}
synthesis:
  eval_share: ${if_documents_alone:0.2,0.1}
hardware: {micro_batch_size: 1}   # no padding
retriever: {encoder: intfloat/e5-small-v2, top_k: 2, passage_words: 100}
teacher:
  temperature: 0.7
  stand_in: ${if_documents_alone:true,false}
agent: {max_searches: 4, response_tokens: 1800, turn_tokens: 192, temperature: 0.7}
eval: {max_searches: 4, response_tokens: 1800, teacher: true}
sft:
  questions: 300
  headroom_questions: ${if_documents_alone:0,50}
  train: {learning_rate: 2e-4, epochs: 2, batch_size: 2}
dpo:
  questions: 100
  query_groups: ${if_documents_alone:8,0}
  train: {learning_rate: 2e-4, epochs: 1, batch_size: 2}
rl:
  questions: 16
  attempts: 0             # a short sheet may hold no question that always fails
  group_size: 4
  learning_rate: 5e-6
  epochs: 1
  batch_size: 4
  mini_batch_size: 2
  valid_questions: 0
