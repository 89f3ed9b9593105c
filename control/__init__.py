"""Deciding what to do."""
