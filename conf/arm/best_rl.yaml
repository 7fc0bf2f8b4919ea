# @package _global_
# Our best method.
arm: {stage: rl, against: [best_sft, best_dpo, rl]}
method: best
