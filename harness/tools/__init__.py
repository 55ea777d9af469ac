"""What users do around a study: init, check, explain, compare, labelling, and several corpora."""
