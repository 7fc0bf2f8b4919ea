# @package _global_
# BrowseComp-ZH, by Zhou and others. Its rows are encrypted.
defaults:
  - iris
  - _self_

data:
  sets:
    browsecomp_zh: hf://datasets/PALIN2018/BrowseComp-ZH/test.parquet
