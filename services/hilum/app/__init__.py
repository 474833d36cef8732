"""What a caller can do. gRPC, the terminal and Python only translate to this."""
