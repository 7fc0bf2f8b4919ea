"""Question files, their splits and their gold evidence."""
