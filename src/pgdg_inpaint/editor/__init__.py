"""The browser editor of the `edit` command: an HTTP server on loopback, and its static page."""
