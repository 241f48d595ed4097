"""Nets in repositories of the Hugging Face Hub, which are named `hf://owner/name`."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from l2l._support.importing import import_extra
from l2l.checkpoint import net_file
from l2l.errors import UserError, listing

PREFIX = "hf://"
CARD = "README.md"

_START = re.compile(r"hf:[/\\]+")  # `Path` drops one of the slashes.
_PLACE = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w.-]*))?(/(?P<file>\w[^/]*\.l2l))?/?")
_IN_CACHE = re.compile(r"/models--(?P<owner>[^/]+?)--(?P<name>[^/]+)/snapshots/(?P<commit>\w+)/[^/]+$")
_HUBS_OWN_FILES = {".gitattributes", CARD}


def is_on_hub(place: str | os.PathLike[str]) -> bool:
    """Whether a path starts with `hf://`."""
    return bool(_START.match(os.fspath(place)))


def downloaded(place: str | os.PathLike[str]) -> Path:
    """Fetches a repository's net files into the Hub's cache. Returns their folder, or the file if there is one."""
    repository, revision, file = _parts(place)
    with _hub(f"cannot download {PREFIX}{repository}") as hub:
        patterns = {"allow_patterns": f"*{net_file.SUFFIX}", "ignore_patterns": "*/*"}
        folder = Path(hub.snapshot_download(repository, revision=revision, library_name="l2l", **patterns))
    files = net_file.in_folder(folder)
    if not files or (file and folder / file not in files.values()):
        raise UserError(f"{PREFIX}{repository} holds no {file or net_file.SUFFIX + ' file'}")
    if file:
        return folder / file
    return folder if len(files) > 1 else files.popitem()[1]


def name_of(path: Path) -> str | None:
    """Gives the `hf://` name of a file in the Hub's cache, with the commit that it is from."""
    match = _IN_CACHE.search(path.as_posix())
    return match and f"{PREFIX}{match['owner']}/{match['name']}@{match['commit']}/{path.name}"


def repository_of(place: str) -> str:
    """Reads `owner/name` from a place to upload to, which may start with `hf://`."""
    repository, revision, file = _parts(place)
    if revision or file:
        raise UserError(f"should name only a repository, as {PREFIX}{repository} does; got {place!r}")
    return repository


def upload(repository: str, files: Mapping[str, bytes], is_public: bool) -> bool:
    """Makes these the repository's nets and card, in one commit. Returns whether the repository is public.

    It makes the repository if need be, and otherwise leaves who can see it as it was.
    """
    with _hub(f"cannot upload to {PREFIX}{repository}") as hub:
        hub.create_repo(repository, private=not is_public, exist_ok=True)
        present = hub.list_repo_files(repository)
        old_nets = [name for name in present if name.endswith(net_file.SUFFIX) and "/" not in name]
        others = [name for name in present if name not in _HUBS_OWN_FILES]
        if others and not old_nets:
            raise UserError(f"{PREFIX}{repository} holds another model ({listing(others)}); choose another name")
        operations = [hub.CommitOperationAdd(name, content) for name, content in files.items()]
        operations += [hub.CommitOperationDelete(name) for name in old_nets if name not in files]
        hub.create_commit(repository, operations, commit_message="Upload a learned optimizer")
        return not hub.model_info(repository).private


def _parts(place: str | os.PathLike[str]) -> tuple[str, str | None, str | None]:
    written = _START.sub("", os.fspath(place), count=1).replace("\\", "/")
    match = _PLACE.fullmatch(written)
    if not match:
        raise UserError(f"a place on the Hub is {PREFIX}owner/name[@revision][/file.l2l]; got {PREFIX}{written}")
    return match["repository"], match["revision"], match["file"]


@contextmanager
def _hub(failure: str) -> Iterator[ModuleType]:
    """Gives the Hub's library, and turns what it raises within into a UserError."""
    hub = import_extra("huggingface_hub")
    errors = import_extra("huggingface_hub.errors")
    try:
        with import_extra("huggingface_hub.utils").disable_progress_bars():
            yield hub
    except UserError:
        raise
    except (OSError, ValueError, errors.HTTPError) as error:
        raise UserError(f"{failure}: {' '.join(str(error).split())}") from None
