"""The objects other than Nodes: their edits, and the reasons to refuse a desired state."""
