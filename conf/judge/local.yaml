# The Hugging Face model in judge.model.
kind: local
