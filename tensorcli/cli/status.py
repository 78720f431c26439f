"""The exit statuses."""

DONE = 0
DIFFERENT = 1
FAILED = 2
# What a shell reports for a program that SIGPIPE ended.
CLOSED_PIPE = 141
