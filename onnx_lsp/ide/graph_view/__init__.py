"""The graph view: which nodes to show around the cursor, and what to say of each."""
