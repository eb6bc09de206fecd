"""From delay coordinates to a state-space model, and running it."""
