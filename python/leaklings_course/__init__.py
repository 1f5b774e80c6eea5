"""Runs an exercise of the PyTorch track, and writes the same record as `crates/lab` does for Rust.

The session, the launcher and the record's writer are those of `leaklings`. This package adds what only
an exercise needs: a real value for every tensor, evidence of the training, and an interpreter that stays
warm. `start.main` is the way in.
"""

import os

from leaklings.places import add_to_the_probe

add_to_the_probe(__name__, os.path.dirname(__file__))
