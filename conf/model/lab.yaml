# @package _global_
# About a million parameters, pretrained on the spot on text from other generated worlds.
model:
  path: ${run_dir}/base/model
  instructions: Search.
pretrain:
  seed: 0                 # its own, so that every run starts from the same model
  width: 160
  layers: 3
  hops: ${oc.select:data.world.hops,2}
  readings: 16000         # each is a question's pages, the question and its answer
  tools: false            # true: the tokenizer also learns the words of reading pages and of notes
  train: {learning_rate: 2e-3, epochs: 1, batch_size: 16, warmup: 0.05, max_tokens: 1024}
