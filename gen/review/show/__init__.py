"""The resolved fleet and its capacity: as text, as JSON and as a page."""
