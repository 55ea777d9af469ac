"""Putting tuned settings on the index that serves searches, and taking them back."""
