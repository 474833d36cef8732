"""What several checks need, compute or show."""
