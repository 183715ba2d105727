"""The NumPy meaning of every op before the LLVM dialect. It shares no logic with the passes, so that it
can judge them. Importing a module here registers its meanings with the machine."""

from iree_lite.interpreter import (  # noqa: F401
    arithmetic,
    buffers,
    complex,
    composites,
    control,
    dispatches,
    dots,
    encodings,
    expectations,
    host,
    linalg_ext,
    quantization,
    relayouts,
    rounding,
    structured,
    tensors,
    vector_folds,
    vectors,
    winograd,
)
