"""Runs an unchanged PyTorch script, and writes the record that the grader judges and explains.

It samples and takes censuses. It holds no rules for verdicts, and draws nothing. The grader carries
this package inside itself, and starts it with `launch.main`.
"""
