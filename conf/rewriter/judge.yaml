# Whatever judges also rewrites.
kind: judge
