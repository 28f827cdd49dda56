"""The losses and landscapes, one file each."""
