# model.path, or the run's own models.
kind: local
cache: false              # the small model that stands in for them keeps no question on disk
