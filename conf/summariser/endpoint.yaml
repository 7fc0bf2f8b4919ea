# summariser.model at summariser.base_url.
kind: endpoint
