"""The stores that are made of the catalogue's words."""
