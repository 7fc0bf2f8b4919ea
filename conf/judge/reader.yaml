# A relevance model and an extractive reader, fitted to people's labels. It cannot rewrite.
kind: reader
