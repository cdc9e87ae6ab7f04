"""Tracklets as video: face clips, and previews of what a build saw."""
