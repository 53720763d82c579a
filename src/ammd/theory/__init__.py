"""The theory as tools: the spectrum, limit laws, power planning and certified references."""
