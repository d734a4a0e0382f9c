"""Users' annotation files: reading hints from them, and writing labels back."""

from hintseg.formats.reading import read

__all__ = ["read"]
