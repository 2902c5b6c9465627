"""The adaptive method: one model of the error's shift and spread, and quantiles around it."""
