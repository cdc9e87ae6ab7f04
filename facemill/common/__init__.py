"""Helpers that every layer needs: errors, progress, wording and the base of the settings."""
