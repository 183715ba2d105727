"""Random programs and pipelines, checked against the interpreter. `tools/fuzz.py` is the command."""
