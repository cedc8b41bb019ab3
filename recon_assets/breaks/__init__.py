"""What becomes of a break: its classification, its replay and its repair."""
