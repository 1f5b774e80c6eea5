"""A distributed exercise: one process for each rank, and a launcher that stands between them.

A rank waits only for what it asks of the launcher, and runs until it ends or can never go on. So how far
each one gets, and all that it computes, does not depend on timing. Only a failure starts a clock.

- In the launcher: `launcher` starts and ends the ranks, `exchange` carries out their collectives, and `merge`
  makes one record of theirs, with `captures`, `by_value` and `files`.
- In a rank: `rank` runs the program, `collectives` takes NCCL's place, `subclasses` gives a `DTensor` its
  values, and `witness` follows the weights.
- Between them: `messages` go through a socket, and tensors through `shared` memory, along `routes`.
"""
