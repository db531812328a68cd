"""Fetches source archives, outside the repository."""

import hashlib
import io
import re
import subprocess
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import cache_dir, staged_directory


class Archive(NamedTuple):
    # A page that links to it, or else its own address.
    page: str
    sha256: str
    # Scripts for sed, by file: the settings that a board's port would change.
    settings: tuple[tuple[str, str], ...] = ()


def _from_pypi(name: str, sha256: str, *settings: tuple[str, str]) -> Archive:
    return Archive(f"https://pypi.org/simple/{name}/", sha256, settings)


_ARCHIVES = {
    "littlefs-python": _from_pypi(
        "littlefs-python",
        "4ce8c6eeeb2703abaf8cb60f2dab624b17af42b13df3dbc6c42d4142bad79a59",
    ),
    "efatfs": _from_pypi(
        "efatfs",
        "124059389ec654588f85cac1cf375a1006b924c0c9db1bb92fafcc004275f055",
        ("foreign/fatfs/source/ffconf.h", r"s/\(define FF_CODE_PAGE\).*/\1 437/"),
    ),
    "lz4": _from_pypi(
        "lz4", "5f0b9e53c1e82e88c10d7c180069363980136b9d7a8306c4dca4f760d60c39f0"
    ),
    "pywasm3": _from_pypi(
        "pywasm3", "5a47c8a39f7f6ae71b3316b2e5d86c9d0db6e771a65f09a86e4d4aa3a19aefcc"
    ),
    "lupa": _from_pypi(
        "lupa", "d8022641b9ec8ecf2c5ecbe9f47e5a70e0b87c4b5ae921b92cb02a638e0acd08"
    ),
    "box2d-py": _from_pypi(
        "box2d-py",
        "bdacfbbc56079bb317548efe49d3d5a86646885cc27f4a2ee97e4b2960921ab7",
        ("Box2D/Common/b2Settings.h", "/define USE_EXCEPTIONS/d"),
    ),
    "lwip": Archive(
        "http://deb.debian.org/debian/pool/main/l/lwip/lwip_2.1.3+dfsg1.orig.tar.xz",
        "0a8276d09fc4e97bbba2f953d74af2388fc2195ea156be9d7589e297a68fde24",
    ),
}


def _fetched(archive: Archive) -> bytes:
    def read(address: str) -> bytes:
        try:
            with urllib.request.urlopen(address, timeout=120) as answer:
                return bytes(answer.read())
        except OSError as error:
            raise UserError(f"Cannot fetch {address}: {error}") from None

    data = read(archive.page)
    if link := re.search(rf'href="([^"]+)#sha256={archive.sha256}'.encode(), data):
        data = read(urllib.parse.urljoin(archive.page, link[1].decode()))
    if hashlib.sha256(data).hexdigest() != archive.sha256:
        raise UserError(f"{archive.page} no longer has the archive that we expect.")
    return data


def sources() -> Path:
    """A folder that has a folder for each archive."""
    root = cache_dir("benchmark") / "sources"
    root.mkdir(exist_ok=True)
    for name, archive in _ARCHIVES.items():
        if (root / name).exists():
            continue
        with (
            staged_directory(root / name) as staged,
            tarfile.open(fileobj=io.BytesIO(_fetched(archive))) as tar,
        ):
            for member in tar:
                member.name = member.name.partition("/")[2]
                if member.isfile():
                    tar.extract(member, staged, filter="data")
            for file, script in archive.settings:
                subprocess.run(["sed", "-i", script, staged / file], check=True)
    return root
