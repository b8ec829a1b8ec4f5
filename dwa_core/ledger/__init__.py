"""Records the warehouse's own work, and works out from that which work is owed."""
