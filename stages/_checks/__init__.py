"""What is checked before a run starts: its inputs, its services and the machine."""
