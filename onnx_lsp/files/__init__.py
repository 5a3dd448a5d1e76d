"""Models on disk and in other files, and the text for reading."""
