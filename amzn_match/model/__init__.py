"""The two-tower model: a table split by columns, average pooling, normalisation and losses."""
