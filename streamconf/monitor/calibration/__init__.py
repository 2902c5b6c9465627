"""The calibration of each key and model, the kernel that updates it, and its driver."""
