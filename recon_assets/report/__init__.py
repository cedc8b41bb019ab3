"""The renderings of a result: for a terminal, as HTML, PDF and Markdown, and for other tools."""
