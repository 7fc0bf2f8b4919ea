# @package _global_
# Our stage 3 straight after SFT, where stage 2 has not yet used up the headroom.
arm: {stage: rl, skips: [dpo], against: [best_sft]}
method: best
