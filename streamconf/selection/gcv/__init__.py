"""Leeb's selection of a least-squares model, and the prediction interval after it."""
