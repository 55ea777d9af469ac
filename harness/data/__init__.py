"""Readers of judgments, queries, corpora and click logs."""
