defaults:
  - common
  - _self_

method: paper             # each arm is one change to it
run_dir: runs/${name}-ablations
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 1,2,3,4,5     # 0 is for choosing settings
