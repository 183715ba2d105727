# ruff: noqa: F821
"""lit's configuration. It runs this file with `config` already defined."""

import os
import sys

import lit.formats

config.name = "iree-lite"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["unit", "Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.test_source_root, os.pardir, "build", "lit")
config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment["OPENBLAS_NUM_THREADS"] = "1"
config.substitutions.append(("%python", sys.executable))
config.substitutions.append(("%root", os.path.dirname(config.test_source_root)))
