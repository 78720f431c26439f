"""One definition for each command: its inputs, options and defaults, and how they become plans.

The command line and the Python functions are both made from these, so neither names an option itself.
"""
