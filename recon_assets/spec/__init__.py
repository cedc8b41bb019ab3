"""What to compare and how: frozen values, built from flags or from YAML."""
