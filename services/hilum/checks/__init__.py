"""The checks. Each is a file or a folder, with its needs, thresholds, analysis and exhibits."""
