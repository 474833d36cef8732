"""From files and label tables to the catalogue, and the search for copies."""
