"""The alert tests of each key and of the whole stream."""
