"""From an audit, and people's edits to it, to a training set."""
