"""What DistributedDataParallel does between the ranks."""
