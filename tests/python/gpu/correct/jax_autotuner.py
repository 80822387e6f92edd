"""XLA times its candidates behind a kernel that waits for the host. It warns if that wait runs out."""

import os
import tempfile

os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.02"

import jax  # noqa: E402
import numpy as np  # noqa: E402

inputs, weights = np.ones((512, 1024), np.float16), np.ones((1024, 64), np.int8)
images, filters = np.ones((16, 32, 56, 56), np.float32), np.ones((64, 32, 3, 3), np.float32)
with tempfile.TemporaryFile("w+") as log:
    saved = os.dup(2)
    os.dup2(log.fileno(), 2)
    product = jax.jit(lambda a, b: a @ b.astype(a.dtype))(inputs, weights)
    features = jax.jit(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"))(images, filters)
    print("results", product[0, 0], features[0, 0, 1, 1])
    os.dup2(saved, 2)
    log.seek(0)
    print("time-outs", log.read().count("Delay kernel timed out"))
