"""Reads clusters, dumps and commits, and the files and labels that others keep in them."""
