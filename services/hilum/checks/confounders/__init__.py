"""What causes a shortcut, and what removes it?"""
