"""From the model to files: Jinja, the overlays folder, kustomize."""
