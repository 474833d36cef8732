"""What decoding says of a picture that it did not read as the file asks, or that is not to be judged.

The `files` check counts them, and `images.csv` lists them. They quote nothing of the file.
"""

STALE_WINDOW = "shown over its own grey range, since the header's window misses the pixels"
SHIFTED_UNITS = "recognised as CT from its air and soft tissue, and shown through the lung window"
TURNED = "turned upright by its Image Orientation"
UNKNOWN_UNITS = "looks like CT, but no Hounsfield units were recognised, so its contrast may differ from the others'"
FRAMES_LEFT_OUT = "has further frames or pages, which were not read"

SEPARATOR = "|"
"""Joins a picture's notes in the `notes` column."""

LOCALISER = "a CT localiser (scout view), not an axial slice"
SAVED_SCREEN = "a saved screen, such as a dose report, not an axial slice"
REFORMAT = "a coronal, sagittal or oblique reformat, not an axial slice"
PROJECTION = "a projection or rendering of many slices, not an axial slice"
OTHER_MODALITY = "an MR, PET, nuclear medicine or ultrasound image, not an X-ray or a CT slice"
OTHER_VIEWS = (LOCALISER, SAVED_SCREEN, REFORMAT, PROJECTION, OTHER_MODALITY)
"""The reasons for which a readable picture is `excluded`."""
