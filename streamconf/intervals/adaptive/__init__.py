"""The adaptive method: a weighted mean of simple interval experts, widened when it owes covers."""
