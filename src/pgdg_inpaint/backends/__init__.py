"""Running and serializing the torch generator."""
