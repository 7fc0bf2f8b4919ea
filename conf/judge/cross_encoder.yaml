# A relevance model. It needs no gold answer and no training, and it cannot rewrite.
kind: cross_encoder
