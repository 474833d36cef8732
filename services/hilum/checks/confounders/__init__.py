"""What causes a shortcut, what does it cost, and what removes it?"""
