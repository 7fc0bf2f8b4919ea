# Every difference between the published method and our best. A key that you set yourself stands.
fresh_questions: {paper: false, best: true}
retriever.extracts: {paper: false, best: true}
teacher.reasons: {paper: false, best: true}
sft.screen_turns: {paper: false, best: true}
repair.seen_names: {paper: false, best: true}
repair.whole_turns: {paper: false, best: true}
repair.tries_wordings: {paper: false, best: true}
dpo.at_fork: {paper: false, best: true}
dpo.likelihood: {paper: 0.0, best: 10.0}
reward.needs_evidence: {paper: false, best: true}
rl.credit: {paper: trajectory, best: auto}
rl.likelihood: {paper: 0.0, best: 0.5}
rl.refills: {paper: 0, best: 2}
