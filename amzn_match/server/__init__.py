"""The HTTP API and the page for trying queries."""
