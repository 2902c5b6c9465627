"""A replay from data frames to data frames."""
