# teacher.model at teacher.base_url. With neither named, a small open model on this machine, guided.
kind: null
