"""The `tenweld` command that pip installs: it becomes the native program in the package.

It stands beside the package, so that starting it imports neither that nor NumPy.
"""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and a program inherits what is ignored.
    for each in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(each, signal.SIG_DFL)
    program = os.path.join(os.path.dirname(__file__), "tenweld", "bin", "tenweld")
    os.execv(program, ["tenweld", *sys.argv[1:]])
