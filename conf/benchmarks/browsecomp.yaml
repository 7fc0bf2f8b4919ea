# @package _global_
# BrowseComp, by OpenAI. Its rows are encrypted.
defaults:
  - iris
  - _self_

data:
  sets:
    browsecomp: https://openaipublic.blob.core.windows.net/simple-evals/browse_comp_test_set.csv
