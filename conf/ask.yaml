defaults:
  - common
  - _self_

question: null
