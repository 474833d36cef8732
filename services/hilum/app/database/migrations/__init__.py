"""Alembic's scripts. `Database` runs them when a process starts."""
