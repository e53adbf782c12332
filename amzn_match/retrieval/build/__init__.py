"""From a catalogue and a model to the stores. Search itself needs none of this."""
