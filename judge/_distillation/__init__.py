"""Distils a judge and its rewriter, the teacher, into one small student."""
