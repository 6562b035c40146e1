"""`python -m tenweld` is the `tenweld` command."""

from _tenweld_command import main

if __name__ == "__main__":
    main()
