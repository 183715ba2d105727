"""Finding, replacing and erasing ops, where plugins import them from."""

from iree_lite.rewrite.editing import *  # noqa: F403
