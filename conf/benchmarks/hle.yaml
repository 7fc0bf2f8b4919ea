# @package _global_
# The questions of Humanity's Last Exam that have no image. It needs a Hugging Face login.
defaults:
  - iris
  - _self_

data:
  sets:
    hle: hf://datasets/cais/hle/data/test-00000-of-00001.parquet
