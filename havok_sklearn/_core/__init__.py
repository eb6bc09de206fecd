"""What the families share: base classes, stored state, parameters and scores."""
