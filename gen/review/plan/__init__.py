"""`gpugen plan`: `base` loads the earlier side, `compare` makes the plan, and one module for each format prints it."""
