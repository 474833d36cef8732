"""Adapters, with no use case in them: gRPC, Temporal and the page of deliveries."""
