"""Sample sheets: CSV files as spreadsheets save them, read into rows of text."""

from .rows import MAX_BYTES, Row, parse_sheet

__all__ = ["MAX_BYTES", "Row", "parse_sheet"]
