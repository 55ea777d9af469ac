"""Models that grade a document for a query."""
