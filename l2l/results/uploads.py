"""Copies a trial's folder to a spec's `upload_dir`."""

import shutil
from pathlib import Path

from l2l._support.importing import import_extra
from l2l.errors import UserError


def check_target(target: str) -> None:
    """Raises a UserError if nothing that is installed speaks the target's protocol."""
    if not _is_url(target):
        return
    fsspec = import_extra("fsspec")
    for link in target.split("::"):  # as in simplecache::s3://bucket
        protocol = link.partition("://")[0]
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise UserError(f'cannot upload to "{target}": {error}', "upload_dir") from None


def upload(folder: Path, target: str) -> None:
    """Copies `folder` to `<target>/<experiment>/<trial>`. Each file system raises errors of its own."""
    place = f"{folder.parent.name}/{folder.name}"
    if not _is_url(target):
        shutil.copytree(folder, Path(target).expanduser() / place, dirs_exist_ok=True)
        return
    system, root = import_extra("fsspec").url_to_fs(target)
    for path in filter(Path.is_file, folder.rglob("*")):
        copy = f"{root.rstrip('/')}/{place}/{path.relative_to(folder).as_posix()}"
        system.makedirs(copy.rpartition("/")[0], exist_ok=True)
        system.put_file(str(path), copy)


def _is_url(target: str) -> bool:
    return "://" in target
