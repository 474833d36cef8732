"""Long work, as a resource that callers create, watch and cancel."""
