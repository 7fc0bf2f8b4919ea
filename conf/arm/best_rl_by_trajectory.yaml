# @package _global_
# GRPO's one advantage for all turns.
arm: {stage: rl, skips: [dpo], against: [best_rl_no_dpo]}
method: best
rl: {credit: trajectory}
