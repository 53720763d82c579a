"""The ways in which the adaptive test looks at rows. All are fitted without the labels."""
