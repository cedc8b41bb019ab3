"""Hints: the likely causes of breaks. They never change a verdict."""
