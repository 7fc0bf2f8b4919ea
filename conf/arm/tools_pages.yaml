# @package _global_
# The same world, and an agent that can.
defaults: [tools_search_only, _self_]
arm: {stage: sft, against: [tools_search_only]}
agent: {reads: [open]}
