defaults:
  - common
  - _self_

host: 127.0.0.1
port: 8000                # 0 takes any free port
serve:
  token_env: null         # the variable that holds a token, which clients must then send
  cached_queries: 20000
  max_body_kb: 8192
  max_queries: 4096       # in one request
  max_k: 100
  max_seconds: 600        # for one request's upload
