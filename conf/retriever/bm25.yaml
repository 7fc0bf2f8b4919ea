kind: bm25
