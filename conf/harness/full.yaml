# Every step but dual retrieval, which lowers recall with our default encoder.
defaults:
  - plain
  - _self_

termination: true
evidence: true
paging: true
rescue: true
review: true
samples: 4
