"""`redoubt serve`: sessions as the sandboxes of E2B's protocol. See docs/serve.md."""
