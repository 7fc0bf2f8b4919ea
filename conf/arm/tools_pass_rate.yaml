# @package _global_
# The same, with questions drawn by their pass rate.
defaults: [tools_uniform, _self_]
arm: {against: [tools_uniform]}
rl: {draws: pass_rate}
