# @package _global_
# The published method, set for lab_hard. Its turns are shorter, so it needs two epochs to sample
# as many tokens as best_rl. Its DPO collapses at the rate that suits ours.
arm: {stage: rl, against: [best_sft]}
method: paper
dpo: {train: {learning_rate: 3e-3}}
rl: {epochs: 2, save_every: 4}
