# judge.model at judge.base_url.
kind: endpoint
