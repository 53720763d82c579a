"""What is compared, what may be permuted, and the statistics of a design. Nothing here sees a cell."""
