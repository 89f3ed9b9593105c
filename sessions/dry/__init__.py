"""Dry runs: a protocol against twins of the rig's devices, on a virtual clock."""

from .playing import dry_run, rehearse_protocol
from .report import Report

__all__ = ["Report", "dry_run", "rehearse_protocol"]
