# Google's results, through serper.dev.
kind: http
top_k: 10
api_key_env: SERPER_API_KEY
cache: true
concurrency: 16
api:
  url: https://google.serper.dev
  route: /search
  headers: {X-API-KEY: "{key}"}
  request: {q: "{query}", num: "{k}", gl: us, hl: en}
  # An answer box that names no page could not be blocked, so it is left out.
  results: "[[answerBox][?link], organic][]"
  id: link
  text: snippet || answer
  out_of_credit: Not enough credits
