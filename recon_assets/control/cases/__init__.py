"""The life cycle of a break's case: opened, rechecked, classified, replayed and resolved."""
