"""CSV, text with backslash escapes, and the grid of cells that they share with spreadsheets."""
