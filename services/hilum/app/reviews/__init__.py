"""What people decide about single images, and what follows from that."""
