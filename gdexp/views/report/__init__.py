"""HTML: the report's page, and a result in a notebook."""
