# @package _global_
# Search-R1's index of the 2018 Wikipedia: 21M passages, and about 90 GB on disk.
data:
  corpus: hf://datasets/PeterJinGo/wiki-18-corpus/wiki-18.jsonl.gz
retriever:
  kind: e5
  encoder: intfloat/e5-base-v2
  prebuilt:
    - hf://datasets/PeterJinGo/wiki-18-e5-index/part_aa
    - hf://datasets/PeterJinGo/wiki-18-e5-index/part_ab
