"""Makes the archive and the wheel from a finished build. `make package` runs it."""
