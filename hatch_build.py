"""Link the top-level folders into src/karush for editable installs, so that tools see one package."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class LinkFolders(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            return
        for folder in ("problems", "formulations", "reference", "comparisons"):
            link = Path(self.root, "src", "karush", folder)
            if not link.is_symlink():
                link.symlink_to(Path("..", "..", folder), target_is_directory=True)
