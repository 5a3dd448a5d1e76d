"""What a finding and its fixes are, and the catalog of rules."""
