kind: e5
