"""Which candidate models are best: confidence sets from their losses."""
