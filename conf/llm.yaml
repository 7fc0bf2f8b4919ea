# How to reach a model. The teacher, the judge and each other role have these keys.
model: null               # a Hugging Face name or folder, or the name that the endpoint uses
revision: null            # your name for the weights behind an endpoint; runs then share its replies
base_url: null            # an OpenAI-compatible endpoint, such as http://localhost:8000/v1
api_key_env: null         # the variable that holds its key; without it no key is sent
extra_body: {}            # sent with each request; a local model reads chat_template_kwargs from it
thinking_tokens: 2048     # added room for a model that is seen to think before it replies
cache: true               # keeps each readable reply: an endpoint's in run_dir, unless it has a revision
concurrency: 16           # requests at once
requests_per_minute: null
timeout: 300              # seconds for one try
retries: 4
input_price: 0            # of a million tokens, in any currency
output_price: 0
max_cost: null            # for the run folder, reruns included
