"""Reading TIFF. tifffile parses the pages and knows the conventions that arrange them into arrays."""
