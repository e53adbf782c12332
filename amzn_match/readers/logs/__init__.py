"""Logs of any layout to checked events."""
