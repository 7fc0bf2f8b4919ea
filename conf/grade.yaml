defaults:
  - common
  - override judge: cross_encoder
  - _self_

name: grade
