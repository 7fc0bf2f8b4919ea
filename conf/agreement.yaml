defaults:
  - common
  - override judge: reader
  - _self_

name: agreement
sheets: []                # filled sheets, or verdicts.jsonl files: one rater each
raters: null              # judges to run on `traces`; by default the novelty rule and `judge`
min_kappa: null           # exit with an error where a pair falls below it
sheet_size: 100           # trajectories in an exported sheet
