"""`find_best`: a whole search in one call, as a live experiment that runs itself."""
