# @package _global_
# Chains of up to seven hops, of which the longer ones overflow the context.
arm: {stage: sft}
data: {world: {train: 650, most_hops: 7}}
agent: {max_searches: 10, response_tokens: 200}
sft: {train: {epochs: 4}}
rl: {questions: 48}
