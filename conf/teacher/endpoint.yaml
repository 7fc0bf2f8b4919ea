# teacher.model at teacher.base_url.
kind: endpoint
