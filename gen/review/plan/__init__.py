"""What a change means for the GPUs: `base` finds the two sides, `compare` makes a plan, and a format prints it."""
