"""Users' annotation files: reading hints from them, and writing labels back."""

from hintseg.formats.reading import read
from hintseg.formats.writing import FORMATS, REVIEW_FORMATS, write, write_doubtful

__all__ = ["FORMATS", "REVIEW_FORMATS", "read", "write", "write_doubtful"]
