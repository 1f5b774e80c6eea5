"""Runs an exercise of the PyTorch track, and writes the same record as `crates/lab` does for Rust.

The device is always simulated, and every value on it is real. `start.main` is the way in.
"""
