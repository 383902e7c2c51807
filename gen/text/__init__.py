"""What all stages share: YAML with positions, findings, errors, host ranges, quantities, limits and wording."""
