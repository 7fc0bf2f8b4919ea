# The Hugging Face model in reader.model.
kind: local
