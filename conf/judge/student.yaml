# The small model that `smartsearch distill` trained.
kind: student
