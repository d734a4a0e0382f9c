"""The networks, and nothing of how they are trained."""
