"""The suites: what is measured. Each `run` yields one row per case."""
