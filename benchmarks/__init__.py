"""tensorcli beside its fastest peers and the machine's limits. Run `python -m benchmarks --help`."""
