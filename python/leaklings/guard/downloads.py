"""Lets the job read from the Hugging Face hub and `torch.hub`, and has what it downloads kept.

A download goes to the private copy, like any other write. The moment that the library has finished
it, and before the script can change it, the profiler is asked to add it to the real cache.
"""

import functools
import glob
import os
import threading
import urllib.request
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.error import HTTPError, URLError

from ..imports import Action
from ..settings import Guard
from . import channel
from .relay import UNREACHABLE, through


class Downloads:
    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        # Each thread's latest response from `torch.hub`.
        self.latest = threading.local()

    def install(self) -> dict[str, Action]:
        self.set_variables()
        return {
            # Again, since the script may have named a mirror.
            "huggingface_hub": lambda _: self.set_variables(),
            "huggingface_hub.file_download": self.watch_hugging_face,
            "torch": self.watch_torch_hub,
        }

    def set_variables(self) -> None:
        # Xet has connections and a cache of its own. Without it, a file comes by one plain request.
        os.environ["HF_HUB_DISABLE_XET"] = "1"
        if self.guard.relay is None:
            return
        hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        if not hub.startswith(self.guard.relay):
            os.environ["HF_ENDPOINT"] = through(self.guard.relay, hub)
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
        if exempt != "*":
            os.environ["no_proxy"] = os.environ["NO_PROXY"] = f"127.0.0.1,localhost,{exempt}".rstrip(",")

    def keep(self, path: Path) -> None:
        """The profiler leaves alone whatever the real cache has under that name."""
        if self.guard.guards_files:
            channel.ask_the_profiler(self.guard.folder, "Keep", str(path.absolute()))

    def watch_hugging_face(self, module: ModuleType) -> None:
        download = module.hf_hub_download

        @functools.wraps(download)
        def download_and_keep(repo_id: str, *args: Any, **kwargs: Any) -> Any:
            cache = Path(module.constants.HF_HUB_CACHE).expanduser().resolve()
            pattern = "*--" + glob.escape(str(repo_id).replace("/", "--"))
            earlier = set(cache.glob(f"{pattern}/blobs/*"))
            result = download(repo_id, *args, **kwargs)
            # It is a link, from `CACHE/REPO/snapshots/COMMIT/FILE` to `CACHE/REPO/blobs/HASH`.
            if isinstance(result, str) and os.path.islink(result):
                link = Path(result).parent.resolve() / Path(result).name
                if link.is_relative_to(cache):
                    self.keep_from_hugging_face(cache, link, is_new=link.resolve() not in earlier)
            return result

        module.hf_hub_download = download_and_keep  # type: ignore[attr-defined]

    def keep_from_hugging_face(self, cache: Path, link: Path, is_new: bool) -> None:
        repository, _, commit, *_ = link.relative_to(cache).parts
        if is_new:
            self.keep(link.resolve())
        self.keep(link)
        # Without its ref, such as `main`, a file cannot be found offline.
        for ref in (cache / repository / "refs").rglob("*"):
            if ref.is_file() and ref.read_bytes() == commit.encode():
                self.keep(ref)

    def watch_torch_hub(self, torch: ModuleType) -> None:
        from ..torch_internals import GET_HUB_REPOSITORY

        hub = torch.hub
        download, get_repository = hub.download_url_to_file, getattr(*GET_HUB_REPOSITORY)

        @functools.wraps(download)
        def download_and_keep(url: str, dst: str, *args: Any, **kwargs: Any) -> None:
            download(url, dst, *args, **kwargs)
            file = Path(dst).expanduser().resolve()
            # PyTorch takes a download that broke off for a whole one.
            is_whole = not getattr(self.latest.response, "length", 0)
            # What lies in the hub's own folder is a repository's zip, which is about to be removed.
            if is_whole and Path(hub.get_dir()).resolve() in file.parent.parents:
                self.keep(file)

        @functools.wraps(get_repository)
        def get_and_keep(*args: Any, **kwargs: Any) -> Any:
            earlier = set(Path(hub.get_dir()).glob("*"))
            folder = get_repository(*args, **kwargs)
            if Path(folder) not in earlier:
                self.keep(Path(folder))
            return folder

        vars(hub).update(urlopen=self.urlopen, download_url_to_file=download_and_keep)
        setattr(*GET_HUB_REPOSITORY, get_and_keep)

    def urlopen(self, request: str | urllib.request.Request) -> Any:
        if isinstance(request, str):
            request = urllib.request.Request(request)
        if self.guard.relay and request.type in ("http", "https"):
            request = urllib.request.Request(through(self.guard.relay, request.full_url), headers=request.headers)
        try:
            self.latest.response = urllib.request.urlopen(request)
        except HTTPError as error:
            # PyTorch falls back on its cache only for this kind of error.
            if UNREACHABLE in error.headers:
                raise URLError(error.headers[UNREACHABLE]) from None
            raise
        return self.latest.response
