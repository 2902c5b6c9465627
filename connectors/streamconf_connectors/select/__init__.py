"""The batch job that chooses a model from recent labelled data."""
