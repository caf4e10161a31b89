"""Growing one tree, and the fitted forest."""
