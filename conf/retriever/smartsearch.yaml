# `smartsearch serve` or the SmartSearch authors' server, at retriever.url.
kind: http
api:
  route: /search
  request: {query: "{query}", top_n: "{k}", return_score: false}
  results: "@"
