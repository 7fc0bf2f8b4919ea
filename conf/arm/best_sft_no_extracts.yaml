# @package _global_
# A cut passage shows its start. It differs only with retriever.passage_words.
arm: {stage: sft, against: [best_sft]}
method: best
retriever: {extracts: false}
