"""Times candidate schedules on this machine, and keeps the fastest in a file."""
