"""Sources, label tables, shards and the duplicate search."""
