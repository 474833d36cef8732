"""Features of pictures and their regions, for probes."""
