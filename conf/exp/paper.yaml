# @package _global_
# The paper's recipe. Its constants are the defaults in common.yaml, and this names the rest.
defaults:
  - override /model: qwen2.5_3b
  - override /retriever: wiki18
  - override /teacher: local
  - override /judge: student
  - override /hardware: gpu8

name: paper
method: paper
data:
  train: hf://datasets/inclusionAI/ASearcher-train-data/ASearcher-Base-35k.jsonl
  eval: hf://datasets/RUC-NLPIR/FlashRAG_datasets/2wikimultihopqa/dev.jsonl
  overlap: drop
  valid_share: 0.015
teacher:
  model: dongguanting/Qwen3-14B-ARPO-DeepSearch
judge:                    # the large model that the student learns from
  teacher: local
  model: Qwen/Qwen3-32B
  extra_body: {chat_template_kwargs: {enable_thinking: false}}
distill:
  questions: 4000         # ours: the paper gives no number
  test_samples: 1
