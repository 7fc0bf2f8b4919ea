# The Hugging Face model in rewriter.model.
kind: local
