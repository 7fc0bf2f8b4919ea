# @package _global_
# The same, with no trust in the planted source.
defaults: [tools_no_aims, _self_]
arm: {against: [tools_no_aims]}
reward: {trust: 0.2, sources: {gossip: 0}}
