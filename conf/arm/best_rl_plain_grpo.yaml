# @package _global_
# Plain GRPO, from our best method's stage 2.
arm: {stage: rl, against: [best_rl, best_dpo]}
method: best
reward: {process: false}
rl: {branches: 0, refills: 0}
