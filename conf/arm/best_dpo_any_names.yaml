# @package _global_
# A rewrite may hold a name that its branch has not seen.
arm: {stage: dpo, against: [best_dpo]}
method: best
repair: {seen_names: false}
