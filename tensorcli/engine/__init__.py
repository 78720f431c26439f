"""The C engine behind NumPy arrays. Only this package imports the compiled module."""
