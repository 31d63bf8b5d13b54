"""Times Rectifier beside its peers. `python -m bench --help` has the options."""
