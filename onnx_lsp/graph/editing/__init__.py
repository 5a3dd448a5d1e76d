"""The editor, through which every change to a model is made, written and checked."""
