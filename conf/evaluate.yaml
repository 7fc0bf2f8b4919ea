defaults:
  - common
  - _self_

predictions: null         # a file of `id`, `prediction` rows, scored in place of a model
retriever_only: false     # true: scores the retriever against gold passages, and no model
