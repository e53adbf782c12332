"""Catalogues of any layout to one row for each product."""
