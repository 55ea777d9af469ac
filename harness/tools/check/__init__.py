"""Whether judgments and documents can support a study, before time is spent on it."""
