"""Matching labels to the predictions that wait for them."""
