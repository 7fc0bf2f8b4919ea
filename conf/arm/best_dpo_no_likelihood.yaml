# @package _global_
# DPO's loss alone.
arm: {stage: dpo, against: [best_dpo]}
method: best
dpo: {likelihood: 0}
