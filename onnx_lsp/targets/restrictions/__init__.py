"""What a runtime may refuse of a node whose operator and types it has. Its data says which of these hold."""
