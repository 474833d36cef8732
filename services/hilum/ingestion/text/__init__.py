"""Text that is burned into pictures."""
