# @package _global_
# The evidence rewriter has the teacher's wordings, and does not try them.
arm: {stage: dpo, against: [best_dpo]}
method: best
repair: {tries_wordings: false}
