"""Results as plots, pages and long summaries. Labels from users stay text in all of them."""
