"""Can the label be read without the lungs?"""
