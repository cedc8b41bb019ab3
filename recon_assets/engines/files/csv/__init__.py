"""CSV, and the text with backslash escapes that databases export."""
