# @package _global_
# Stage 2 of our best method.
arm: {stage: dpo, against: [best_sft, dpo]}
method: best
