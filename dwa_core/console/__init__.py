"""This package serves the console's pages and the HTTP API. Its routes only translate."""
