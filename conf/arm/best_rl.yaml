# @package _global_
# Our best method.
arm: {stage: rl, against: [best_sft, best_dpo, best_rl_plain_grpo, best_rl_as_paper]}
method: best
