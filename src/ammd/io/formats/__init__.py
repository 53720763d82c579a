"""One reader for each kind of file. None of them chooses channels or transforms anything."""
