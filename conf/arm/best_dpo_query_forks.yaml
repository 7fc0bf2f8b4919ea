# @package _global_
# A fork changes the query alone.
arm: {stage: dpo, against: [best_dpo]}
method: best
repair: {whole_turns: false}
