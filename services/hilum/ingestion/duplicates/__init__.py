"""Finding copies: shortlist by fingerprint, then align and compare each pair."""
