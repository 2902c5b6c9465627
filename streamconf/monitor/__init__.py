"""The engine that joins labels to predictions and calibrates each key."""
