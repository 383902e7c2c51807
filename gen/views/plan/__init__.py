"""`gpugen plan`: what a change does, against git or against a cluster."""
