"""The values that every service shares."""
