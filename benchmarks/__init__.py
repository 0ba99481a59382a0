"""Times gradfit beside its peers at equal accuracy: `python -m benchmarks --help`."""
