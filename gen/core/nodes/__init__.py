"""What each node should carry, and what shows that it does."""
