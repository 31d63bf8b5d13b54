"""Times each job as a command, from C++ and from Python. It needs `make stage`."""
