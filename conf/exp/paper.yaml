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
correctness: f1
data:
  train: hf://datasets/inclusionAI/ASearcher-train-data/ASearcher-Base-35k.jsonl
  eval: hf://datasets/RUC-NLPIR/FlashRAG_datasets/2wikimultihopqa/dev.jsonl
  overlap: drop
  valid_share: 0.015
teacher:
  model: dongguanting/Qwen3-14B-ARPO-DeepSearch
  temperature: 0.6        # as its authors sample it
  top_p: 0.95
  # Our words for the format that it was trained on. It also knows a Python tool, which we lack.
  instructions: >-
    You solve the question step by step, and can search Wikipedia for any fact that you need. No
    other tool is available. Put your reasoning between <think> and </think>. To search, put a query
    between <search> and </search>, and its passages come back between <result> and </result>. Then
    think again, and search again if you need to. At last, put your reply between <answer> and
    </answer>, and end it with the exact answer in LaTeX, as \[ \boxed{the answer} \].
judge:                    # the large model that the student learns from
  teacher: local
  model: Qwen/Qwen3-32B
  extra_body: {chat_template_kwargs: {enable_thinking: false}}
distill:
  questions: 4000         # ours: the paper gives no number
  test_samples: 1
