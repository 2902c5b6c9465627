"""Conformal intervals for one stream of predictions."""
