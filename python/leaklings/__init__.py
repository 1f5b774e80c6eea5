"""The probe of Leaklings: it watches a PyTorch program, and records what holds its GPU memory.

From a shell, `leaklings why train.py` runs a script under the probe and explains the record. The
probe only samples and captures. The rules for verdicts, and all the text, are in Rust.

Importing this package imports no PyTorch and changes nothing. Its modules are internal:

| module | job |
|---|---|
| `session` | attaches the probe to this process, and detaches it again |
| `tracker` | the session's PyTorch half, which sees each op and takes the captures |
| `schema`, `record` | the record's classes, and its writer |
| `launch`, `job` | run a script inside a session |
| `torch_internals` | every private name of PyTorch's that the probe depends on |
"""
