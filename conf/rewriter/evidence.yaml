# Gold hops stand in for the rewriter.
kind: evidence
