"""The confidence set of models, and which of them is served."""
