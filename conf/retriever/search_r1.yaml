# `smartsearch serve` or Search-R1's server, at retriever.url.
kind: http
api:
  route: /retrieve
  # Search-R1's own server fails unless it is asked for scores.
  request: {queries: ["{query}"], topk: "{k}", return_scores: true}
  results: result[0]
  id: document.id
  title: document.title
  text: document.text
  contents: document.contents
