# @package _global_
# The same, with a cost on each search.
defaults: [tools_no_aims, _self_]
arm: {against: [tools_no_aims]}
reward: {per_call: 0.1}
