# @package _global_
# A right answer needs no good search for full credit.
arm: {stage: rl, against: [best_rl]}
method: best
reward: {needs_evidence: false}
