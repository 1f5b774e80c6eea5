"""Gives an exercise's run, which a server has forked, its own folder and its confinement."""

import os

from leaklings import server

from .confinement import confine


def serve() -> list[str]:
    """Returns only in a forked process, with the arguments of its run. In a marking, its Landlock rules come too."""
    job, files = server.serve()
    os.chdir(job["folder"])
    if files:
        confine(files[0], job["filters"])
    return list(job["arguments"])
