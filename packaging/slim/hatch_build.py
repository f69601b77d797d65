"""Packs Rung's source. In a clone it lies two folders up, and in an sdist beside this file."""

from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SourceHook(BuildHookInterface):
    def initialize(self, version, build_data):
        root = Path(self.root)
        source = root / "rung" if (root / "rung").is_dir() else root.parents[1] / "src/rung"
        build_data["force_include"][str(source)] = "rung"
