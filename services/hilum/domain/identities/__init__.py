"""Tells names, birth dates and record numbers from pseudonyms and ordinary text. docs/privacy.md has the rules.

Headers are judged once and cached, so a change to a rule or a word list needs a new `DECODER_VERSION`.
"""
