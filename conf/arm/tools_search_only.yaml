# @package _global_
# Most people's facts lie beyond a search's extract, and this agent cannot open a page.
arm: {stage: sft}
data: {world: {long_share: 0.7}}
retriever: {passage_words: 12}
