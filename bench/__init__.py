"""Times Tenweld beside its peers. `./dev bench --help` lists the options."""
