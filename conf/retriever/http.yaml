# Your own search API. Describe it in a YAML file, and name that in retriever.api.
kind: http
