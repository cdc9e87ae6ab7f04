"""Videos to tracklets."""
