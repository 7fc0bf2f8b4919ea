# @package _global_
# Stage 1 of our best method.
arm: {stage: sft, against: [sft]}
method: best
