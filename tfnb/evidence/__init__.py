"""What happened: the failure, and read-only descriptions of live values."""
