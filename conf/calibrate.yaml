defaults:
  - common
  - override judge: reader
  - _self_

name: calibrate
sheets: []                # filled sheets of `agreement`. Each rating counts once
