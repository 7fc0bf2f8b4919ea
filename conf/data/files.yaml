# Your own files: set data.train and data.eval.
world: null
