# @package _global_
# The paper's two sets for the web, with retriever=serper. GAIA needs a Hugging Face login.
correctness: f1           # as the paper scores them, though some answers are sentences
data:
  sets:
    gaia: hf://datasets/gaia-benchmark/GAIA/2023/validation/metadata.parquet
    webwalker: hf://datasets/callanwu/WebWalkerQA/data/main-00000-of-00001.jsonl
retriever:
  block: [huggingface.co/datasets]   # where their answers are
