"""Files as users saved them."""
