# The default. Nothing is rounded, trimmed or folded, and NULL equals only NULL.
# Numbers compare by value (100 = 100.00), times as instants and text by code point.
name: exact
version: 1
