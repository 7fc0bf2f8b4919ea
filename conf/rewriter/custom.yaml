# Your own rewriter, with its arguments beside `_target_`.
kind: custom
custom:
  _target_: ???
