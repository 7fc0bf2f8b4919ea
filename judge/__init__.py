"""Credit for queries: the novelty rule, usefulness judges, screening and the reward."""
