# policy.model at policy.base_url, for a model that was not trained on tags and whose native calls fail.
# The instructions ask for no thought: SmolLM3's template reads "</think>" as its switch for thinking.
defaults:
  - endpoint

native_tools: false
instructions: >-
  Answer the question by searching. Never answer from memory. To search, reply with only
  <search>your query</search>, and wait for its <result>. Look up one fact at a time. When the
  results give the answer, reply with <answer>your answer</answer>, and keep it short.
