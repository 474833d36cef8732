"""Does a user's model look at the lungs?"""
