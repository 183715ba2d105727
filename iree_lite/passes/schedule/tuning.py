"""The scheduler's constants, each with its reason. Numbers that describe a CPU are in `target/cpus.py`."""

# Prefetching

PREFETCH_LINES = 8
"""How many cache lines ahead to fetch reads. More only queue for the few misses that a core keeps open."""
WRITE_PREFETCH_FACTOR = 2
"""Writes wait in the store buffer, so they are fetched this many times as far ahead as reads."""
PREFETCH_LOOP_FRACTION = 8
"""What is fetched past a loop's end is wasted, so the distance is at most an eighth of the loop."""
JUMP_LINES = 4
"""A stride of more cache lines than this starts a new run, which the hardware has to detect afresh."""
BURST_LINES = 4
"""The most cache lines of a panel to ask for at once."""
