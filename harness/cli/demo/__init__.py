"""The demo study: a search over Python's own documentation."""
