"""What every layer shares: errors, criteria, decisions and the division of alpha."""
