"""A run's report: one HTML file, with plots, that needs nothing else."""

from .page import report_html, write_report

__all__ = ["report_html", "write_report"]
