"""Is every image an upright frontal chest?"""
