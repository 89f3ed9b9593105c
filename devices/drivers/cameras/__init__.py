"""What the drivers of real cameras share."""
