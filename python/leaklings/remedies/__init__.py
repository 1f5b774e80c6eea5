"""What `leaklings fit` needs of the probe.

A first run surveys the job, and proposes each remedy as lines in the user's own names. Later runs insert just
those lines into the source, in memory. So a user who pastes them runs the same program as the trial did.

`insertions` is needed before the job has imported PyTorch, so nothing is imported here.
"""
