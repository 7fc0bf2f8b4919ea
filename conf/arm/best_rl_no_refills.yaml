# @package _global_
# A group with no signal keeps its place.
arm: {stage: rl, skips: [dpo], against: [best_rl_no_dpo]}
method: best
rl: {refills: 0}
