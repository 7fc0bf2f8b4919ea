"""The library that every SmartSearch stage stands on: records, agent, retrieval and data."""
