# Reductions, a scan, a pipelined product and a lock, which are the ways in which Triton uses shared memory and flags.
import torch
import triton
import triton.language as tl
from repeatable import digest


@triton.jit
def softmax_and_running_sum(x, shares, sums, columns, stride, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    inside = column < columns
    row = tl.load(x + tl.program_id(0) * stride + column, mask=inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    place = tl.program_id(0) * columns + column
    tl.store(shares + place, powers / tl.sum(powers, 0), mask=inside)
    tl.store(sums + place, tl.cumsum(powers, 0), mask=inside)


@triton.jit
def multiply(a, b, c, side, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, side, TILE):
        inner = start + tl.arange(0, TILE)
        left = tl.load(a + rows * side + inner[None, :], mask=(rows < side) & (inner[None, :] < side), other=0)
        right = tl.load(b + inner[:, None] * side + columns, mask=(inner[:, None] < side) & (columns < side), other=0)
        total += tl.dot(left, right)
    tl.store(c + rows * side + columns, total, mask=(rows < side) & (columns < side))


@triton.jit
def add_under_lock(rows, total, lock, WIDTH: tl.constexpr):
    column = tl.arange(0, WIDTH)
    row = tl.load(rows + tl.program_id(0) * WIDTH + column)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + column, tl.load(total + column, volatile=True) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


x = torch.randn(50, 1000, device="cuda")[:, :781]
shares, sums = (torch.empty(x.shape, device="cuda") for _ in range(2))
softmax_and_running_sum[(len(x),)](x, shares, sums, x.shape[1], x.stride(0), 1024, num_warps=8)
torch.testing.assert_close(shares, x.softmax(1))
print("rows", digest([shares, sums]))

for tile, stages in (32, 1), (32, 3), (64, 3):
    a, b = torch.randn(2, 208, 208, device="cuda", dtype=torch.float16)
    c = torch.empty(208, 208, device="cuda")
    multiply[(triton.cdiv(208, tile),) * 2](a, b, c, 208, tile, num_stages=stages)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=0.1, rtol=0.01)
    print("product", digest([c]))

rows = torch.randint(100, (64, 256), device="cuda")
total, lock = torch.zeros_like(rows[0]), torch.zeros(1, device="cuda", dtype=torch.int32)
add_under_lock[(len(rows),)](rows, total, lock, 256)
assert torch.equal(total, rows.sum(0))
