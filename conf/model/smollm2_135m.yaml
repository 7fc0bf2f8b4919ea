path: HuggingFaceTB/SmolLM2-135M-Instruct
# A model this small learns the tags from examples alone, and on a CPU every token costs time.
instructions: Search, then answer.
