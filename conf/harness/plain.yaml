# The loop as it is trained. docs/harness.md explains each step.
termination: false        # asks for the answer at any stop, and keeps room for it
evidence: false           # ranked extracts, open and find, and parallel calls
paging: false             # the same query again shows further results
rescue: false             # asks once for the likeliest candidate after an evasive answer
review: false             # asks the model to take stock when it repeats itself
dual: false               # also retrieves for the reasoning, and fuses the two lists
samples: 1                # trajectories a question, among whose answers the model picks

# These two are by default as the agent is trained, by agent.context.
discard_all: null         # past half the context, starts again from the question
notes: null               # the same, but with a note that the model first writes
retries: 0                # new attempts after one with no answer; 5 in Iris
first_pass: false         # tries one search for the question before the loop

guards:                   # for one trajectory, its retries included; each still asks for the answer
  calls: null
  tokens: null            # that the model writes
  seconds: null
  cost: null              # of the endpoint and the search service
  same_document: null     # replies that show one document
  same_domain: null       # replies that show one site
  stale_turns: null       # turns in a row that show nothing new

scrape:                   # reads web pages, with the scrape tool and with open and find
  enabled: false
  summary: false          # the model sums a page up for the goal that it gave
  max_mb: 5
  seconds: 20

answer_tokens: 8192       # kept for the answer, up to a quarter of the context
parallel_calls: 3
shown: 10                 # results of a search, of which the first `long_extracts` are long
long_extracts: 5
long_words: 200
short_words: 40
window_words: 500         # of open and find
reranker: cross-encoder/ms-marco-MiniLM-L6-v2   # orders the `shown` results; null for none
depth: 50                 # results that are retrieved, fused and paged through
dual_weight: 2            # of the reasoning's list against the query's
dual_encoder: null        # an encoder of its own for the reasoning's list
temperature: 0.6          # with several samples; one is greedy
top_p: 0.95
