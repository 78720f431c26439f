"""HDF5 inputs. libhdf5 reads the metadata and anything unusual; common layouts and filters are read directly."""
