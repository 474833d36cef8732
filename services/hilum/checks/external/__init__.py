"""Does a classifier work at another hospital?"""
