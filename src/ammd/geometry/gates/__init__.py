"""Gates: readable rules on a few columns, and how they are proposed without labels."""
