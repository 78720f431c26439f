"""HDF5 output.

Results are first written to a new file, the stage. If nothing in an old file has to be kept, the stage replaces it.
Otherwise the results are copied into a copy of the old file, and that replaces it.
"""
