"""What the figures show, as plain arrays. Matplotlib draws it for `plot`, and the browser for a report.

Nothing here imports Matplotlib, which is slow to load.
"""
