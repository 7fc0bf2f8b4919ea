"""Makes multi-hop questions from linked pages."""
