defaults:
  - common
  - _self_

stages: [sft, dpo, rl]    # those that you mean to run
planted: 8                # right cases that each judge is tried on, each with a near miss; 0 tries none
