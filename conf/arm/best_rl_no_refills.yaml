# @package _global_
# A group with no signal keeps its place.
arm: {stage: rl, against: [best_rl]}
method: best
rl: {refills: 0}
