"""What data say: the fit, priors, stopping rules and intervals."""
