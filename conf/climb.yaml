defaults:
  - common
  - _self_

rl: {attempts: 0}         # a harvest needs questions that are sometimes solved
