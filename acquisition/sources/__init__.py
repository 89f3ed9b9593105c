"""Movies in files and folders, read a few frames at a time."""

from .movie import Movie
from .opening import open_movie

__all__ = ["Movie", "open_movie"]
