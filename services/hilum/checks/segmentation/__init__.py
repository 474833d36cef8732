"""Were the lungs found?"""
