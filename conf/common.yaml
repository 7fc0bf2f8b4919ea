# The keys of all commands, each of which takes its own sections. The values are the paper's, and
# `+exp=` presets scale them down.
defaults:
  - _self_
  - llm@policy
  - llm@teacher
  - llm@judge
  - llm@rewriter
  - llm@writer
  - llm@reference
  - llm@summariser
  - llm@reader
  - model: qwen2.5_3b
  - data: files
  - retriever: null
  - policy: local
  - teacher: scripted
  - judge: evidence
  - rewriter: judge
  - writer: facts
  - reference: writer
  - summariser: null
  - reader: null
  - harness: plain
  - hardware: cpu
  - benchmarks: null
  - override hydra/job_logging: none

name: default
run_dir: runs/${name}
from_run: null            # another run folder, whose models and finished steps are reused
method: null              # best or paper, as in methods.yaml; by default the run's own, else best
# A key that says "by method" takes its value from there.
fresh_questions: null     # by method. true: a stage first takes questions that no earlier one had
seed: 0
cache_dir: ${oc.env:SMARTSEARCH_CACHE,'~/.cache/smartsearch'}
max_outage_rate: 0.1      # a service that fails more often than this stops the run

model:
  path: ???
  protocol: null          # smartsearch or search_r1 tags, or native tool calls; by default its own, else the first
  prompt: null            # a file of instructions, which with {question} in it is the user's message
  # A model that SmartSearch trained keeps the instructions that it was trained with.
  instructions: >-
    Answer the question by searching. Think inside <think></think>, then either put one query
    inside <search></search> and read what comes back in <result></result>, or finish with
    <answer>\boxed{your answer}</answer>.

data:
  train: null             # a path, or hf://datasets/<owner>/<name>/<file>
  synthesize: false       # true: with no `train`, stage 1 first writes questions about the corpus
  valid: null             # by default `valid_share` of the training questions
  eval: null
  sets: {}                # names and files that `evaluate` scores, in place of `eval`
  corpus: null            # by default the passages that the question files carry
  columns:                # your files' own names for these, where they are not usual ones
    {id: null, question: null, answer: null, title: null, text: null, prediction: null, document: null, history: null}
  cut_words: 100          # a folder of documents is cut into passages of at most this many
  cut_rows: false         # true: each row of the corpus is a document, and is cut likewise
  qrels: null             # a TREC file that names each question's gold documents
  pages: null             # linked pages for `synthesize`: a file of rows, or a folder
  facts: []               # RDF files, or question files with evidence, that give those pages triples
  limit: null             # the most questions to take from each split
  valid_share: 0.05
  overlap: refuse         # training questions that are also evaluated on; or drop, or allow
  world: null             # see data/world.yaml

retriever:
  kind: null              # by default that of the index in `index`, else e5
  custom: null            # see retriever/custom.yaml
  top_k: 5
  passage_words: null     # cuts each displayed passage
  extracts: null          # by method. true: half of those words are from where the query fits best
  shows: []               # any of source, date and author: the agent sees them before each passage
  # These four are by default the index's own too. Otherwise they are as follows.
  encoder: null           # intfloat/e5-base-v2
  query_prefix: null      # "query: "
  passage_prefix: null    # "passage: "
  max_tokens: null        # 512
  index: null             # the index's folder; by default one in cache_dir
  prebuilt: []            # a flat FAISS index of the corpus, or its parts, to import
  compress_above: 100000  # passages; a smaller corpus is searched exactly
  probe_share: 0.25       # the share of the compressed index's clusters that a query reads
  candidates: 400         # hits that the compressed index chooses for an exact rerank
  reranker: null          # a cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2
  depth: 20               # hits that are fused or reranked
  # For a service.
  url: null
  command: []             # what starts an MCP server, in place of its url
  tool: search            # that server's tool
  revision: null          # your name for the state of its index; runs then share its searches
  api: null               # its request and reply fields, or a YAML file of them
  api_key_env: null       # the variable that holds its key or token
  concurrency: 64
  timeout: 60             # seconds for one try
  patience: 120           # seconds of an outage through which a search is tried again
  # For any retriever.
  cache: false            # keeps each search: a service's in run_dir for a day, unless it has a revision
  requests_per_minute: null
  price: 0                # the price of a thousand searches, in any currency
  max_cost: null          # for the run folder, reruns included
  block: []               # sites, addresses, ids or titles that are never shown; * matches anything

agent:                    # limits while training
  max_searches: 5         # calls of any tool
  response_tokens: 8192
  turn_tokens: 2048
  temperature: 1.0
  reads: []               # any of open, find and scrape, beside search
  context: keep           # or discard_all or notes: past half of response_tokens it is emptied

tools: {}                 # beside search: any names, each with the `_target_` of a Tool

policy:                   # also has the keys of llm.yaml, as does each section with a `kind` below
  kind: ???               # the agent of `evaluate` and `ask`
  instructions: null      # an endpoint's system prompt, in place of ours
  native_tools: true
  context_tokens: 32768   # an endpoint's window, which the harness keeps within

teacher:
  kind: ???
  instructions: null      # a model teacher's system prompt, in place of ours
  native_tools: true      # false: an endpoint's model searches by writing our tags
  guided: false           # true: code has the model write a query and then read, which a small one can do
  stand_in: false         # true: where the teacher fails, a query that the search confirms and the gold answer are shown
  temperature: null       # a model's; by default agent.temperature
  top_p: 1.0
  careless_rate: 0.0      # the scripted teacher leaves out a qualifier
  fault_rate: 0.0         # it repeats a query, or forgets the subject
  unskilled_rate: 0.0     # of trajectories, in which it gives no qualifier even at a second try
  reasons: null           # by method. true: it states each fact that it finds, and compares them

judge:
  kind: ???
  custom: null            # see judge/custom.yaml
  rounds: true            # false: no search is judged, so a model judges answers alone
  max_repeated: 1         # K: a novel search repeats at most this many passages
  guided: null            # true: a small model is asked only whether results answer their query. By default as the teacher, if that judges
  show_answer: true       # false: a model judges without the gold answer
  instructions: null      # a model's system prompt for judging and rewriting, in place of ours
  max_tokens: 8192        # the longest prompt; a longer trajectory loses its oldest results
  reply_tokens: 128       # the longest explanation or rewrite
  threshold: null         # the least probability of "useful"; by default a student's own, else 0.5
  calibration: null       # the file in which `calibrate` fitted this judge to your labels
  second_opinion: null    # endpoint or local: judge.model takes the rounds of which a small judge is unsure
  cross_encoder: cross-encoder/ms-marco-MiniLM-L6-v2
  reader: deepset/tinyroberta-squad2
  path: null              # a student's folder; by default the run's own judge/model
  teacher: null           # the judge that a student learns from; by default as `teacher`

rewriter:
  kind: ???
  custom: null            # see rewriter/custom.yaml
  candidates: 1           # a model proposes this many queries, and the judge keeps the best

repair:                   # each by method
  seen_names: null        # true: a rewrite is discarded for a name that its branch has not seen
  whole_turns: null       # true: a fork may change the thought, stop, or search on from an answer
  tries_wordings: null    # true: the evidence rewriter keeps a wording that shows the evidence

writer:                   # of synthetic questions
  kind: ???

reference:                # must fail such a question closed-book, and solve it with its facts
  kind: ???

summariser:               # of the pages that scrape reads; with none they are shown as they are
  kind: null

searcher:                 # the model only searches, and hands over retriever.top_k passages
  enabled: false
  searches: 1
  exchanges: null         # it sees a dialogue's first exchange and this many last ones; null is all
  turn_words: null        # the most words that it sees of each earlier turn
  wording: dialogue       # of the plain search; or question, last_exchange, two_exchanges, recent_twice
  plain_weight: 2.0       # the weight of the plain search's scores, where each of its own has 1
  depth: 50               # the hits of each search that are merged
  answer_tokens: 64       # the reader's longest answer

reader:                   # the frozen model that answers from those passages, if there is one
  kind: null

synthesis:
  passages: 200           # of data.corpus, each of which gets a question
  unanswerable: 0.2       # the share of them whose question is to have no answer in the corpus
  follow_ups: 0.4         # the share of the others whose question gets a follow-up
  hops: 2                 # N: the pages of data.pages that a solver must find
  questions: null         # it stops once this many are kept
  candidates: null        # at most this many seed pages are tried
  eval_share: 0.1         # the share of the dialogues, or of the answer pages, that is held out
  wave: 256               # candidates between two counts
  pages: 6                # how many the reference model is shown, with the path's among them
  links: 32               # the most links followed from one page, as a seeded sample
  reply_tokens: 256

correctness: auto         # f1, or judge: a model marks answers. auto is judge where many gold answers are sentences
correct_f1: 0.8           # an answer with at least this token F1 is correct

reward:
  process: true           # false: the outcome and the format alone
  continuous: false       # true: a novel round's credit is the judge's probability of "useful"
  per_round: 0.1
  correct_floor: 0.7
  wrong_cap: 0.3
  format: 0.1
  allow_overlap: false
  needs_evidence: null    # by method. true: a right answer with no good search earns the floor
  per_call: 0.0           # this and the next penalties are taken off, within the same bounds
  per_1000_tokens: 0.0    # for each thousand tokens that the policy wrote
  trust: 0.0              # for an answer that rests on a source of weight 0
  sources: {}             # weights from 0 to 1 by site, collection or id; any other has 1
  freshness: 0.0          # for an answer that rests on a very old passage
  half_life_days: 365     # the age at which half of that is taken off
  today: null             # from which ages count, such as 2026-01-31; by default the clock's
  custom: {}              # a `_target_` and its arguments, in place of this rule

traces: null              # logs for `grade`, `agreement`, `distill` and `sft`
tool_names: [search, web_search, retrieve]
query_arguments: [query_list, queries, query, q]   # the first that a call has
log_fields:               # JMESPath expressions, for logs in a layout of your own; see docs/logs.md
  rows: null              # the list of rows, where a file holds it inside of something else
  id: null
  question: null
  gold: null              # the right answer, or a list of them
  transcript: null        # the agent's part is a transcript, or messages, or a list of searches
  messages: null
  searches: null
  query: query            # in each search
  results: results        # in each search
  title: null             # in each result
  text: null              # in each result
  answer: null            # the agent's own, beside the searches

pretrain: null            # see model/lab.yaml

distill:
  model: ${model.path}    # what the student starts from
  instructions: null      # its system prompt; by default the one that large judges get
  questions: null
  samples: 2              # trajectories for each training question
  test_samples: 3         # and for each validation or test question
  test_questions: 500     # at most this many of each
  train_on: teacher       # whose rounds are labelled: the teacher's, or the SFT policy's
  test_on: teacher        # the same, for the validation and test rounds
  fault_rate: 0.3         # the scripted teacher's, so that there are bad rounds to learn from
  held_out_share: 0.1     # of the questions, for each of validation and test, where the run lacks them
  rounds: null            # at most this many balanced training rounds
  advised_rounds: null    # bad ones that also teach an explanation and a rewrite; null is all
  test_rounds: 400        # at most this many rounds for each of validation and test
  withhold_answer: 0.5    # the share of examples without the gold answer
  class_weights: false    # true: the rarer verdict is repeated, and none of the other is left out
  spoiled_rounds: 0       # useful ones that are also made into hard negatives; null is all
  encoder: null           # a cross-encoder that learns the verdicts, so that `model` only writes
  encoder_train: {learning_rate: 5e-5, epochs: 2, batch_size: 16, warmup: 0.1, max_tokens: 512}
  train:                  # the paper gives none, so these are stage 1's
    learning_rate: 7e-6
    epochs: 3
    batch_size: 64
    warmup: 0.1
    max_tokens: ${judge.max_tokens}

sft:
  questions: null         # how many training questions the teacher is given; null is all
  samples: 1
  screen_queries: true    # false: screen on the answer and the format alone
  screen_turns: null      # by method. true: bad turns are masked, and the rest is kept
  drop_loops: false       # this and the next three are Iris's filters
  drop_duplicates: false
  least_calls: 0
  fine_filter:            # a model marks poor turns, which stay in the context and are not trained
    enabled: false
    rubric: null          # your own file; by default run_dir/sft/rubric.txt, which is written once
    criticised: 64        # trajectories from whose criticism it is written
    masked_share: 0.1     # the largest share of all turns that is masked
    reply_tokens: 512
  headroom_questions: 200 # validation questions on which repairs are then tried out; 0 skips that
  lora_rank: 0            # above 0, an adapter is trained and merged
  train:
    learning_rate: 7e-6
    epochs: 3
    batch_size: 64
    warmup: 0.1
    max_tokens: 16384     # a longer example is dropped, never cut

dpo:
  questions: null
  samples: 1
  rewrite: true           # false: pair independent samples, at least two a question
  query_groups: 0         # above 0: pair the best and worst of this many queries, with no replay
  rank_by_queries: true   # false: pair right against wrong alone
  at_fork: null           # by method. true: the forked turn decides a pair, and bad turns are masked
  likelihood: null        # by method. The weight of SFT's loss on the chosen side
  beta: 0.1
  lora_rank: 8
  train:
    learning_rate: 7e-6
    epochs: 3
    batch_size: 32
    warmup: 0.1
    max_tokens: 10000

rl:
  questions: 2000         # hard questions wanted
  attempts: 4             # a hard question fails this many samples; with 0, every question is taken
  wave: 1024              # questions tried before the hard ones are counted again
  draws: uniform          # or pass_rate: most often those that the model now passes half of the time
  group_size: 8
  branches: 1             # replays of each fresh rollout; 0: no rewriting
  query_groups: 0.0       # the share of groups that compare queries at one search, with no replay
  refills: null           # by method. Other questions tried in place of a group with no signal
  credit: null            # by method. trajectory, verdict or information_gain. auto is verdict where
                          # the reward is our process reward, and otherwise trajectory
  likelihood: null        # by method. Credit by verdict adds this to a good rewrite's advantage
  advantage: {}           # a `_target_` and its arguments, in place of `credit`
  train_rewrites: true    # false: rewritten query tokens are masked
  lora_rank: 0            # above 0, an adapter is trained and merged
  learning_rate: 1e-6
  epochs: 2
  batch_size: 64
  mini_batch_size: 16
  clip: 0.2
  kl: 0.001
  save_every: 10          # steps between checkpoints
  valid_questions: 500    # on which each checkpoint is scored; with 0 the last is exported
  oversample: 1           # batches in flight; above 1, an update interrupts the unfinished rollouts
  importance_cap: 2       # the most weight that a token sampled by older weights gets
  verl: []                # more overrides for verl's own config, such as "trainer.balance_batch=false"

climb:                    # each round's RL has the settings above
  rounds: 4               # the most rounds of RL
  most_pass_rate: 0.5     # a question that passes more often is not harvested
  least_calls: 2          # the fewest tool calls in a harvested trajectory
  least_pool: 64          # with a smaller harvest, the pool has dried up
  harder: 0               # questions to synthesise then, each time with one hop more; 0 ends the climb
  train: ${sft.train}

eval:
  split: eval             # or valid, while choosing settings
  max_searches: 10
  response_tokens: 16384
  baselines: []           # closed_book, retrieve_once: `evaluate` runs them with each model
  teacher: false          # true: the pipeline also scores a model teacher, as an agent and with one plain search
  slice_by: [type]        # fields of the questions
  support: true           # whether each answer is supported by its passages; a model judge is asked once more
  write_runs: false       # also writes the answers as BrowseComp-Plus's scorer reads them

report_size: 2000         # trajectories that the report shows of a stage; more are sampled
report_sealed: false      # true: it also shows questions that a benchmark asks not to publish

watch:
  tensorboard: true       # into run_dir/tensorboard
  wandb_project: null     # names a Weights & Biases project to report to
  save_every: 100         # steps between the checkpoints of SFT, DPO and distillation
  collapse_steps: 3       # RL stops after this many steps in a row; null never stops
  collapse_ratio: 0.5     # ... whose valid format or searching is below this share of its earlier mean
  max_logprob_gap: 0.2    # RL stops if the sampler's log-probs are this far from the trainer's; null never stops

hardware:
  device: ???
  ranks: 1                # training processes a node: one for each GPU
  nodes: 1
  on_each_node: []        # a command that runs the rest of its line once on every node
  ray_address: null       # a running Ray for RL; by default one is started on this machine
  zero3: false            # more than one rank always trains under ZeRO-3
  flash_attention: false  # where it is not installed, SDPA is used
  offload: false          # RL keeps the weights and the optimizer on the host while it samples
  precision: auto         # bf16 where the processor has it, else fp32; a CPU runs large frozen models in int8
  micro_batch_size: 2     # sequences in one training pass
  gradient_checkpointing: false
  sampler: local          # or vllm, whose servers are started and stopped for you
  sampler_batch_size: 64
  prefix_cache_mb: 1024   # the local sampler's keys and values: of finished sequences,
  batch_cache_mb: 4096    # and of running ones. Long ones run in smaller batches
  in_flight: 64           # trajectories at once
  fused_logits: false     # true: RL on GPUs never holds all of a sequence's logits
  tensor_parallel: 1      # the most GPUs over which one copy of the sampled policy is split
  gpu_gib: null           # each GPU's memory, for `check` on a machine that has none
  memory:                 # the share of each GPU that a vLLM server takes
    policy: 0.6
    judge: 0.15           # beside the policy or the teacher, as is a separate rewriter
    teacher: 0.7
    labeller: 0.9         # the large judge that a student learns from, which runs alone

hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${run_dir}
    subdir: .
  callbacks:
    sweep:
      _target_: stages._cli.sweep.Planner
