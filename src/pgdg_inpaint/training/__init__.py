"""Training: settings, samples, losses, one step, and the loop around it."""
