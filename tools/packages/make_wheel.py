"""Makes a manylinux wheel of what a build folder holds, and compiles nothing.

Run it with the interpreter that the build is for. `pip wheel .` gives the same files, from a build
of its own and with a tag that promises nothing.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run(*command: str | Path) -> None:
    """Shows the output only of a command that fails."""
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}error: {' '.join(map(str, command))} failed")


def make_wheel(build: Path, destination: Path, level: int, scratch: Path, abi3: bool) -> None:
    files = scratch / "files"
    run("cmake", "--install", build, "--component", "python", "--strip", "--prefix", files)
    if abi3:
        for extension in files.glob("tenweld/_native.*.so"):
            extension.unlink()
        run("cmake", "--install", build, "--component", "abi3", "--strip", "--prefix", files)
    settings = {
        "wheel.cmake": "false",
        "wheel.platlib": "true",
        "wheel.packages": ";".join(map(str, files.iterdir())),
        "build-dir": scratch / "build",
    }
    run(
        *(sys.executable, "-m", "pip", "wheel", ROOT, "--wheel-dir", scratch),
        *("--no-build-isolation", "--no-deps", "--no-index"),
        *(f"--config-settings={name}={value}" for name, value in settings.items()),
    )
    if abi3:
        retag = "-m", "wheel", "tags", "--remove", "--python-tag=cp312", "--abi-tag=abi3"
        run(sys.executable, *retag, *scratch.glob("*.whl"))
    # With no patcher, auditwheel only works out the tag. It fails rather than copy in a shared
    # library that manylinux does not promise, and that NOTICE would not list.
    run(
        *(sys.executable, "-m", "auditwheel", "repair"),
        *scratch.glob("*.whl"),
        *("--patcher=none", f"--zip-compression-level={level}", "--wheel-dir", destination),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a finished build, with the Python package")
    parser.add_argument("destination", type=Path, help="the folder for the wheel")
    parser.add_argument("--level", type=int, default=9, help="of compression, from 0 to 9")
    parser.add_argument("--abi3", action="store_true", help="for Python 3.12 and later")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        make_wheel(args.build, args.destination, args.level, Path(scratch), args.abi3)


if __name__ == "__main__":
    main()
