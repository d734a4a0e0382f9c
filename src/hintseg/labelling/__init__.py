"""From hints to masks."""
