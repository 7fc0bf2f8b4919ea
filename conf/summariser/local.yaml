# The Hugging Face model in summariser.model.
kind: local
