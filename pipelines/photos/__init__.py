"""Photo folders to samples."""
