"""What people and sites do. Pictures and reports are in the store."""
