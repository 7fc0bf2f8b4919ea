# @package _global_
# From the folder above `conf/`: smartsearch pipeline +exp=mine data.train=... data.corpus=...
defaults:
  - /exp/2wiki_small
  - override /retriever: custom
  - override /judge: custom
  - override /rewriter: evidence

name: mine
retriever:
  custom: {_target_: plugins.SharedWords, corpus: "${data.corpus}"}
judge:
  custom: {_target_: plugins.HoldsTheAnswer}
reward:
  custom: {_target_: plugins.PaysForSearches, price: 0.02}
