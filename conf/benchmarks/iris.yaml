# @package _global_
# What Iris's four benchmarks share. Name a judge= and a retriever=, and the sets in data.sets.
correctness: judge
judge: {rounds: false}
eval: {max_searches: 50}
harness: {discard_all: true, retries: 5}   # each is also scored without them
retriever:
  block: [huggingface.co/datasets, kaggle.com, "*browsecomp*", "*browse_comp*", "*deepsearchqa*"]
