"""From cheap hints to masks, and to a model that needs no hints."""
