"""Inference on a fixed sample: full conformal, in-sample intervals, variable importance."""
