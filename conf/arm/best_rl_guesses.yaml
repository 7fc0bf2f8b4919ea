# @package _global_
# A right answer needs no good search for full credit.
arm: {stage: rl, skips: [dpo], against: [best_rl_no_dpo]}
method: best
reward: {needs_evidence: false}
