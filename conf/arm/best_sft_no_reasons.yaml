# @package _global_
# The teacher states no facts.
arm: {stage: sft, against: [best_sft]}
method: best
teacher: {reasons: false}
