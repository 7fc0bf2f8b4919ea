# @package _global_
# Whole continuations are compared, by the paper's rules.
arm: {stage: dpo, against: [best_dpo]}
method: best
dpo: {at_fork: false}
