# A search is useful if it shows a gold passage, or with none known, a gold answer.
kind: gold
