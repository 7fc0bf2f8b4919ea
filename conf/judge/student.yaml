# The small model that judge.distill trained.
kind: student
