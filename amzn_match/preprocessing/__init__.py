"""The steps from events to training pairs and a vocabulary, as functions of Arrow tables."""
