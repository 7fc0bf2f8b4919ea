# @package _global_
# A good rewrite gets its advantage and no more.
arm: {stage: rl, skips: [dpo], against: [best_rl_no_dpo]}
method: best
rl: {likelihood: 0}
