"""What an A/B test's plan assumes, for the command and the function alike."""

METRIC = "click_rate"
LIFT = 0.05
SEARCHES_PER_USER = 3.0
CORRELATION = 0.2
TUNED_SHARE = 0.5
POWER = 0.8
ALPHA = 0.05
