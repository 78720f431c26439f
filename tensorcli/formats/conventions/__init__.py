"""What attributes mean under the NetCDF and CF conventions, apart from any file format."""
