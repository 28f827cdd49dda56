"""What users ask for, one file each."""
