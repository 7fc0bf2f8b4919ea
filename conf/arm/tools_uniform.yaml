# @package _global_
# Plain GRPO in a world where most questions are too easy to teach anything.
arm: {stage: rl, skips: [dpo]}
data: {world: {namesake_share: 0.25}}
teacher: {careless_rate: 0.75}
sft: {screen_turns: false}
reward: {process: false}
rl: {branches: 0, refills: 0, questions: 192}
