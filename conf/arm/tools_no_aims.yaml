# @package _global_
# Plain GRPO for an agent whose careless queries cost searches, or find a planted source.
arm: {stage: rl, skips: [dpo]}
data: {world: {namesake_share: 0.5, planted_share: 1}}
teacher: {careless_rate: 0.7}
sft: {screen_queries: false}
reward: {process: false}
rl: {branches: 0, refills: 0, questions: 288}
