# rewriter.model at rewriter.base_url.
kind: endpoint
