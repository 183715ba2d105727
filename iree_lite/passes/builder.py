"""The builder, where plugins import it from."""

from iree_lite.rewrite.builder import *  # noqa: F403
