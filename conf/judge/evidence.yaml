# Gold hops stand in for the judge and the rewriter.
kind: evidence
