# reader.model at reader.base_url.
kind: endpoint
