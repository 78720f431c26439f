"""One module for each command: its checks, its results, and how a block is computed."""
