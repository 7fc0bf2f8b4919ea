# Phrases of the dialogue and of the passages seen, each confirmed by a search. It needs no model.
kind: wordings
