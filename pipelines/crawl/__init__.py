"""From names, channels and URLs to licensed video files."""
