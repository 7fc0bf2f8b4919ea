"""Tools, rules and wrappers that get better answers from a model with no training."""
