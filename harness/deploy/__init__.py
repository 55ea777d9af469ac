"""Taking a run to production: export, push, apply and rollback, and A/B plans."""
