"""Could anyone be identified?"""
