"""Prefect flows and deployments. They only compose."""

import os

# Prefect reads these when it is first imported, and a server that is started from here inherits them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
