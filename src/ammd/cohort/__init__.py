"""Studies of many clouds: distances, the map, group tests, regions and the classifier."""
