"""A generated shop and its shoppers, for the demo and the tests."""
