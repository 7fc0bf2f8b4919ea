# @package _global_
# A good rewrite gets its advantage and no more.
arm: {stage: rl, against: [best_rl]}
method: best
rl: {likelihood: 0}
