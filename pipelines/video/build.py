"""The build: video files in, a snapshot out."""
