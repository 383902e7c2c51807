"""How nodes get their targets: which may start, each step of a change, and what holds one up."""
