"""`leaklings.why()` and `leaklings.watch()`: questions about the very process that asks.

| module | job |
|---|---|
| `question` | gathers what is known of this process, and asks |
| `schema`, `program` | the question's classes, and the call of the `leaklings` command, which answers it |
| `answer` | what the user gets back, and how it is shown |
| `look` | takes a capture, with whatever is known of the lines |
| `watch`, `recording` | the context manager, and its PyTorch half, which reads the counters at each op |
| `prompt` | the user's code and results where there is no script: IPython, and Python's own prompt |
| `containers` | the line that adds to a list or a dictionary |
"""
