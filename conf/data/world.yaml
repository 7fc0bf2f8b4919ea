# The generated world. It gives way as soon as any data file is named.
world:
  seed: ${seed}
  train: 640
  eval: 48
  hops: 2
  namesake_share: 0.4     # of questions, whose person shares a name with others
  namesakes: 3
  most_hops: null         # above `hops`, chains differ in length
  disputed_share: 0.0     # of questions, whose last page gives a second value for the answer
  planted_share: 0.0      # of questions with no namesakes, whose last page the source "gossip" copies
  long_share: 0.0         # of people's pages, whose facts follow twelve words that say nothing
