"""What follows from an observation: the rest of a rollout, places for pods, and why a node lacks its GPUs."""
