"""An inlining model that MLGO saved: a SavedModel, as a folder or an archive."""

import dataclasses
import tarfile
import tempfile
import zlib
from pathlib import Path

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import check_size, digest
from compiler_opt.recipe.storage import (
    ARCHIVE_ENDINGS,
    BUILTIN,
    GREEDY_POLICY_DIR,
    POLICY_FILE,
)
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.toolchain.channel import Decide

_GRAPH = "saved_model.pb"
_LIMIT_MB, _MOST_FILES = 256, 1000


@dataclasses.dataclass(frozen=True)
class SavedModel:
    """Each process that asks it loads TensorFlow."""

    folder: Path
    digest: str

    def __call__(self, names: tuple[str, ...]) -> Decide:
        start_tensorflow()
        from compiler_opt.rl.tf.signature import load_signature

        return load_signature(self.folder).decider(names)

    def check_features(self, offered: tuple[str, ...]) -> None:
        start_tensorflow()
        from compiler_opt.rl.tf.signature import load_signature

        wanted = load_signature(self.folder).features
        if not set(wanted) & set(offered):
            raise UserError(
                f"The SavedModel takes {some_of(wanted)}, and no feature of LLVM's "
                "inliner. Is it for another problem?"
            )
        if lacking := [name for name in wanted if name not in offered]:
            warn(f"this LLVM lacks {some_of(lacking)}, so the SavedModel gets zeros.")


def find_saved_model(location: str) -> SavedModel | None:
    """None for what may be a policy of ours. An archive is unpacked."""
    path = Path(location).expanduser()
    if not location or location == BUILTIN:
        return None
    if is_archive := path.is_file() and path.name.endswith(ARCHIVE_ENDINGS):
        path = _unpacked(path)
    elif any((f / POLICY_FILE).exists() for f in (path, path / GREEDY_POLICY_DIR)):
        return None
    graphs = [
        g
        for p in ("", "*/", "*/*/" * is_archive)
        for g in sorted(path.glob(p + _GRAPH))
    ]
    folders = list(dict.fromkeys(graph.parent for graph in graphs))
    folders = [f for f in folders if f.name == GREEDY_POLICY_DIR] or folders
    if not (folders or is_archive):
        return None
    if len(folders) != 1:
        found = some_of([f.name for f in folders]) if folders else "none"
        raise UserError(
            f"'{location}' must hold one SavedModel, and has {found}. Name the folder "
            f"that has the {_GRAPH}."
        )
    note(f"Running the graph of the SavedModel {location}.")
    files = [folders[0] / _GRAPH, *sorted(folders[0].glob("variables/*"))]
    return SavedModel(folders[0].absolute(), digest(*map(Path.read_bytes, files)))


def _unpacked(archive: Path) -> Path:
    """Only plain files come out, and only into a new folder."""
    folder, size = Path(tempfile.mkdtemp()), 0
    try:
        with tarfile.open(archive, "r:gz") as members:
            for count, member in enumerate(members):
                check_size(archive, size := size + member.size, _LIMIT_MB)
                if count == _MOST_FILES:
                    raise tarfile.TarError(f"it has over {_MOST_FILES:,} files")
                parts = Path(member.name).parts
                if not (member.isfile() or member.isdir()) or {"/", ".."} & set(parts):
                    raise tarfile.TarError(
                        f"{member.name!r} is a link, or leads outside"
                    )
                if source := members.extractfile(member):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / member.name).write_bytes(source.read())
    except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
        raise UserError(
            f"Cannot unpack {archive}: {error}. Get it again, or name a SavedModel's "
            "folder."
        ) from None
    return folder
