"""Statistics that know nothing of rows or cells: permutations, fusion, tails and multiplicity."""
