"""The Raspberry Pi recorder, and ingest of its sessions."""
