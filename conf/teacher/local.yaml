# The Hugging Face model in teacher.model, which writes our tags.
kind: local
