"""HDF5 output. Results are staged in a file of their own, which then takes the output's name or joins a copy of it."""
