# Every difference between the published method and our best. A key that you set yourself stands.
paper:
  sft.screen_turns: false
best:
  sft.screen_turns: true
