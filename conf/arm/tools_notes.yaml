# @package _global_
# The same, but it first writes a note.
defaults: [tools_discard_all, _self_]
arm: {against: [tools_discard_all, tools_one_context]}
agent: {context: notes}
sft: {train: {epochs: 4}}
