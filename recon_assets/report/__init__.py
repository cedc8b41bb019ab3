"""The renderings of results and their statements: terminal, HTML, PDF, Markdown and exports."""
