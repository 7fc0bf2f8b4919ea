# @package _global_
# DeepSearchQA, by Google DeepMind. Its score is F1 over sets of answers.
defaults:
  - iris
  - _self_

data:
  sets:
    deepsearchqa: hf://datasets/google/deepsearchqa/DSQA-full.csv
