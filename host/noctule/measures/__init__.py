"""What a biologist measures of each placed call."""
