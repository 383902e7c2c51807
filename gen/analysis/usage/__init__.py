"""Who held, used and waited for GPUs, and whether other pools would have served them better."""
