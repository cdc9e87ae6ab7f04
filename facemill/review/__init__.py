"""The steward's page, and the report that shares its summary."""
