# @package _global_
# Ours: a correct trajectory is kept, and its bad turns are masked.
arm: {stage: sft, against: [sft, sft_no_process]}
sft: {screen_turns: true}
