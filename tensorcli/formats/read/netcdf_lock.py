"""NetCDF's C library is not thread-safe, and netCDF4 releases the GIL around it, so all calls into it take turns."""

from threading import Lock

NETCDF_LOCK = Lock()
