"""The editor, which alone turns a change to a model into edits of its text."""
