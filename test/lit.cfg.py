# ruff: noqa: F821 (lit defines `config`)
import os
import sys

import lit.formats

config.name = "Tenweld"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join(
    [config.tenweld_tools, config.llvm_tools, config.environment["PATH"]]
)
config.environment["TENWELD_CACHE_MB"] = "0"
config.substitutions.append(("%python", sys.executable))
