"""Runs cells in a real Jupyter kernel. It reads a list of them in JSON, and prints each one's outputs."""

import json
import sys
import tempfile
from pathlib import Path

from jupyter_client import KernelManager

PATIENCE = 600


def outputs_of(client, cell):
    messages = []
    client.execute_interactive(cell, output_hook=messages.append, timeout=PATIENCE)
    kinds = ("stream", "display_data", "execute_result", "error")
    return [{"kind": it["msg_type"], **it["content"]} for it in messages if it["msg_type"] in kinds]


with tempfile.TemporaryDirectory() as folder:
    manager = KernelManager(transport="ipc", ip=str(Path(folder, "kernel")))
    manager.start_kernel(extra_arguments=[f"--ipython-dir={folder}"])
    try:
        client = manager.client()
        client.start_channels()
        client.wait_for_ready(PATIENCE)
        print(json.dumps([outputs_of(client, cell) for cell in json.loads(sys.argv[1])]))
        client.stop_channels()
    finally:
        manager.shutdown_kernel(now=True)
