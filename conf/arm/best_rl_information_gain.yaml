# @package _global_
# No judge and no rewriter in stage 3.
arm: {stage: rl, against: [best_rl, best_rl_plain_grpo]}
method: best
reward: {process: false}
rl: {credit: information_gain, branches: 0}
