"""The click commands, one module each, and what they share."""
