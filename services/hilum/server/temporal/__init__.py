"""Runs jobs as Temporal workflows, whose steps each service pulls from its own queue."""
