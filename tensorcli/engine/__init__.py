"""The C engine, as Python sees it. Only this package imports the compiled module."""
