"""Runs the `tenweld` command."""

import subprocess


def cli(*arguments, status=0, **options):
    """Returns what the command prints on success, and its error otherwise."""
    options.setdefault("stdout", subprocess.PIPE)
    result = subprocess.run(["tenweld", *arguments], stderr=subprocess.PIPE, text=True, **options)
    assert result.returncode == status, (result.stdout or "") + result.stderr
    return result.stderr if status else result.stdout


def emit(model, stage, *options):
    """The text of a stage of compiling."""
    return cli("compile", model, f"--emit={stage}", "-o", "-", *options)
