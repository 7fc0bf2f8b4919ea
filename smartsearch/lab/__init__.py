"""The generated world, the scripted teacher and the tiny model."""
