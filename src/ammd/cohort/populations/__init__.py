"""The populations of cells that differ: candidate gates, their test, and their shares and states."""
