"""Each variant of a product with its fields, and the filters, facets and changes that read them."""
