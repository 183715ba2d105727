import lit.formats

config.name, config.suffixes, config.test_format = "plugin", [".mlir"], lit.formats.ShTest()
