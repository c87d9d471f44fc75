"""Random effects of groups, with variances that the runs themselves give, by REML."""
