"""`status`, `pause` and `resume`. They work from what is deployed on a cluster, so they need no checkout."""
