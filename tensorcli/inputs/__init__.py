"""From inputs as a user names them to sources: patterns, opening, joining and slicing."""
