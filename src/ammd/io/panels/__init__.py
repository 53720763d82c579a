"""The panel: which channels are used, under which names and transform, and how that is chosen."""
