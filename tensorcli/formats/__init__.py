"""Arrays in files: `read` holds the sources and `write` the atomic sinks."""
