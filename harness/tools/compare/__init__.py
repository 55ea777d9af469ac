"""A run against another search system, on the same queries."""
