"""The three files that an audit writes."""
