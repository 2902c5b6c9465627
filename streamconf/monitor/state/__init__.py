"""What a `Monitor` stores, how it is checked on loading, and migrations."""
