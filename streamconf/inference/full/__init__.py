"""Full conformal prediction: the labels that would not stand out if the fit included them."""
