# @package _global_
# Plain GRPO, from our best SFT.
arm: {stage: rl, skips: [dpo], against: [best_rl_no_dpo, best_sft]}
method: best
reward: {process: false}
rl: {branches: 0, refills: 0}
