"""Reductions, windows and similarity over big arrays."""
