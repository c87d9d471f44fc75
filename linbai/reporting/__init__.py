"""Results as text, spreadsheets, plots and pages. Labels from users stay text in all of them."""
