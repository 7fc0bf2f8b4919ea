# @package _global_
# Each stage draws from all training questions.
arm: {stage: dpo, against: [best_dpo]}
method: best
fresh_questions: false
