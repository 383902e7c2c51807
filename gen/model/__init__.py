"""A cluster as its inventory describes it, and what follows from that: offers, shares and capacity."""
