# @package _global_
# Questions made from the generated world's pages, and all three stages on them, on two CPU cores.
defaults:
  - quickstart
  - override /retriever: bm25
  - _self_

name: synthetic
data:
  valid_share: 0.1
synthesis: {eval_share: 0.2}
# These questions follow links backwards, and a name finds its own page before those that link to it.
retriever: {top_k: 3}
judge: {max_repeated: 2}
agent: {response_tokens: 640}
eval: {response_tokens: 640}
teacher: {careless_rate: 0.3}
sft: {questions: 120}
