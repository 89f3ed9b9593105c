"""What every device stands on."""
