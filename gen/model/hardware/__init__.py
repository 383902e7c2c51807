"""What GPUs can do: the catalogue, MIG geometry, AMD partitions and sharing. Nothing here knows about inventories."""
