"""What sites send, and what becomes of it."""
