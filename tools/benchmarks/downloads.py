"""Fetches source archives, outside the repository."""

import hashlib
import io
import re
import subprocess
import tarfile
import tomllib
import urllib.parse
import urllib.request
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import cache_dir, staged_directory

_ARCHIVES = tomllib.loads(Path(__file__).with_name("archives.toml").read_text())
_FIRMWARE = ("littlefs-python", "efatfs", "lz4", "pywasm3", "lupa", "box2d-py", "lwip")


def _fetched(page: str, sha256: str) -> bytes:
    """`page` links to the archive, or is its own address."""

    def read(address: str) -> bytes:
        try:
            with urllib.request.urlopen(address, timeout=120) as answer:
                return bytes(answer.read())
        except OSError as error:
            raise UserError(f"Cannot fetch {address}: {error}") from None

    data = read(page)
    if link := re.search(rf'href="([^"]+)#sha256={sha256}'.encode(), data):
        data = read(urllib.parse.urljoin(page, link[1].decode()))
    if hashlib.sha256(data).hexdigest() != sha256:
        raise UserError(f"{page} no longer has the archive that we expect.")
    return data


def sources(*names: str) -> Path:
    """A folder that has a folder for each of these archives, or of the firmware's."""
    root = cache_dir("benchmark") / "sources"
    root.mkdir(exist_ok=True)
    for name in names or _FIRMWARE:
        if (root / name).exists():
            continue
        archive = _ARCHIVES[name]
        page = archive.get("address", f"https://pypi.org/simple/{name}/")
        with (
            staged_directory(root / name) as staged,
            tarfile.open(fileobj=io.BytesIO(_fetched(page, archive["sha256"]))) as tar,
        ):
            for member in tar:
                member.name = member.name.partition("/")[2]
                if member.isfile() and re.match(archive.get("only", ""), member.name):
                    tar.extract(member, staged, filter="data")
            for file, script in archive.get("settings", {}).items():
                subprocess.run(["sed", "-i", script, staged / file], check=True)
    return root
