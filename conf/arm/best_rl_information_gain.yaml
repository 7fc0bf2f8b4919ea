# @package _global_
# No judge and no rewriter in stage 3.
arm: {stage: rl, skips: [dpo], against: [best_rl_no_dpo, best_rl_plain_grpo]}
method: best
reward: {process: false}
rl: {credit: information_gain, branches: 0}
