defaults:
  - common
  - override judge: reader
  - _self_

name: grade
