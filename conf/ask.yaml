defaults:
  - common
  - _self_

question: null
history: []               # the earlier questions and answers in turn, the oldest first
