"""What should happen to a cluster. Standard library only, with no I/O, no clock and no logging."""
