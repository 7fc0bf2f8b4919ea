# @package _global_
# The same chains. Past half of the context, the agent starts again from the question.
defaults: [tools_one_context, _self_]
arm: {stage: rl, skips: [dpo], against: [tools_one_context]}
agent: {context: discard_all}
sft: {train: {epochs: 40}}   # as many updates: its teacher solves short chains alone
