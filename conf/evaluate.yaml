defaults:
  - common
  - _self_

predictions: null         # a file of `id`, `prediction` rows, scored in place of a model
