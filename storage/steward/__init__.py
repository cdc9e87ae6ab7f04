"""Decisions, approval, erasure and clean-up."""
