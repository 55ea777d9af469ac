"""Files that deploy a run, on its own engine or another."""
