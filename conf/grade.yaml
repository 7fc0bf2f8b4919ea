defaults:
  - common
  - override judge: reader
  - _self_

name: grade
audit:
  rewrites: 200           # unanswered queries that are tried again, if you name a retriever
  slice_by: []            # fields of the log; by default each that has a few values
  allow_empty_questions: false   # go on although most trajectories have no question
  at_most:                # shares above which the command exits with 1; once any is set, malformed is 0.05 unless you set it
    {bad: null, repeated: null, needless: null, unanswered: null, ambiguous: null, unsure: null, unjudged: null, failed: null, wrong: null, malformed: null}
