"""gpugen compiles an inventory of GPU nodes into kustomize overlays.

The public interface is the `gpugen` command. Of this package, only `__version__` is public.
"""

__all__ = ["__version__"]
__version__ = "0.3.0"
