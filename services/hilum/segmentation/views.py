"""What the segmenters' outputs mean."""

VIEWS = ("frontal", "lateral", "ct", "other")
"""The order of the film network's view logits."""

VISIBLE, BEHIND_HEART = 0, 1
"""The film network's outlines: the lung as it shows, and with the part behind the heart."""
