kind: hybrid
