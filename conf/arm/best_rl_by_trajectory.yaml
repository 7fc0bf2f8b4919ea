# @package _global_
# GRPO's one advantage for all turns.
arm: {stage: rl, against: [best_rl]}
method: best
rl: {credit: trajectory}
