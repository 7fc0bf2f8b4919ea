defaults:
  - common
  - _self_

host: 127.0.0.1
port: 8000                # 0 takes any free port
serve:
  name: smartsearch       # the model's, in /v1/models
  token_env: null         # the variable that holds a key, which clients must then send
  log: null               # a file that gets each question and search, failed or not, for `grade`
  cite: true              # a chat's message lists its sources; false sends the bare answer
  link_base: null         # where the documents are published, for those with no url of their own
  link_suffix: null       # replaces .md and .rst in such links, as .html, / or ''
  max_body_kb: 1024
  max_question_characters: 4000
  max_requests: 256       # at once; hardware.in_flight of them run, and the others wait
  max_seconds: 600        # for one request, its wait included; its upload may take as long
  max_k: 100              # of /retrieve and of the tool `search`
  max_queries: 4096       # in one request to /retrieve; each counts as a request
