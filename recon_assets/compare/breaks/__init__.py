"""Step 4, the drill-down: find the rows that differ, count them, and read them again."""
