"""Label tables, as people save and type them."""
