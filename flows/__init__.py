"""Prefect flows and deployments. They only compose."""
