"""What a running cluster holds: read from dumps or through kubectl, then imported or verified."""
