"""Steps, measures and the store. It knows nothing of what they compute."""
