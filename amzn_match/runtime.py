"""TensorFlow settings that it reads only once, as it starts."""

import os

_CORES_PER_OP_THREAD = 8


def configure_tensorflow() -> None:
    """Call this before importing TensorFlow. Variables that are already set stay as they are."""
    defaults = {
        # Reuses freed buffers. Fresh ones would cost page faults on every step.
        "TF_CPU_ALLOCATOR_USE_BFC": "true",
        "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(1 << 22),  # Its own limit, 64 GB, would cap the table.
        # The shards already fill the cores, so threads within an op would only get in the way.
        "TF_NUM_INTRAOP_THREADS": str(max((os.cpu_count() or 1) // _CORES_PER_OP_THREAD, 1)),
        # No faster on this model, and it announces itself whatever the log level.
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "GRPC_VERBOSITY": "NONE",
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    os.environ["KERAS_BACKEND"] = "tensorflow"
