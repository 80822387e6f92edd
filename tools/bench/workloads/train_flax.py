"""A correct Flax training loop, so small that the CPU sets its pace. Usage: train_flax.py STEPS

The first quarter of the run is not timed.
"""
import math
import sys
import time
from typing import Any

import jax
import numpy as np
import optax
from flax import linen

WIDTH, CLASSES, BATCH = 256, 10, 128

hidden = [layer for _ in range(4) for layer in (linen.Dense(WIDTH), linen.LayerNorm(), linen.gelu)]
model = linen.Sequential([*hidden, linen.Dense(CLASSES)])
optimizer = optax.adamw(1e-4)


def loss_of(weights: Any, inputs: Any, labels: Any) -> Any:
    return optax.softmax_cross_entropy_with_integer_labels(model.apply(weights, inputs), labels).mean()


def update(weights: Any, moments: Any, inputs: Any, labels: Any) -> tuple[Any, Any, Any]:
    loss, gradients = jax.value_and_grad(loss_of)(weights, inputs, labels)
    changes, moments = optimizer.update(gradients, moments, weights)
    return optax.apply_updates(weights, changes), moments, loss


steps = int(sys.argv[1])
random = np.random.default_rng(1)
images = random.standard_normal((64, BATCH, WIDTH), np.float32)
classes = random.integers(CLASSES, size=(64, BATCH), dtype=np.int32)
weights = model.init(jax.random.key(1), images[0])
moments = optimizer.init(weights)
train = jax.jit(update)
for step in range(-max(3, steps // 3), steps):
    if step == 0:
        jax.block_until_ready(weights)
        start = time.perf_counter()
    weights, moments, loss = train(weights, moments, images[step % 64], classes[step % 64])
last = float(loss)
elapsed = time.perf_counter() - start
assert math.isfinite(last)
# JAX takes most of the device for its pool at once, so this counts only what is in use there.
in_use = (jax.devices()[0].memory_stats() or {}).get("bytes_in_use", 0)
print(f"loss {last:.4f}\ndevice MiB {in_use >> 20}\nms/step {elapsed * 1000 / steps:.4f}")
