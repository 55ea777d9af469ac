"""Judgments from a log of impressions and clicks."""
