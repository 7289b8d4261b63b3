"""An LSTM's loops over its steps, which Numba compiles for the CPU at hand and keeps on disk.

A library's matrix product rearranges the weights at every call, which at each step of a small batch costs
more than the arithmetic. Here four samples at a time go through all their steps, and share each load.

A cell is one real step. Cells are numbered sample after sample.
"""

from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numpy import float32, ndarray

# `_product` is written out for this many samples, and for results whose width is a multiple of it.
BLOCK = 4
ZERO, HALF, ONE = float32(0), float32(0.5), float32(1)
# From here on, tanh rounds to one.
SATURATED = float32(9)


def _compiled(function: Any) -> Any:
    """Sums may be reordered and fused, so that loops vectorise. NaN keeps its meaning."""
    kernel = numba.njit(function, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
    # With no folder to write to, each process compiles for itself.
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


@_compiled
def tanh(x: float32) -> float32:
    """Lambert's fraction x / (1 + x² / (3 + x² / (5 + …))). A call to the C library would not vectorise."""
    x = SATURATED if x > SATURATED else (-SATURATED if x < -SATURATED else x)
    above, below = float32(27), ONE
    for term in range(25, 0, -2):
        above, below = float32(term) * above + x * x * below, above
    return x * below / above


@_compiled
def _product(result: ndarray, rows: ndarray, matrix: ndarray) -> None:
    """result = rows @ matrix.T. The sixteen sums are named, so that they stay in registers."""
    for k in range(0, len(matrix), BLOCK):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = d0 = d1 = d2 = d3 = ZERO
        for j in range(matrix.shape[1]):
            p, q, r, s = matrix[k, j], matrix[k + 1, j], matrix[k + 2, j], matrix[k + 3, j]
            a, b, c, d = rows[0, j], rows[1, j], rows[2, j], rows[3, j]
            a0, a1, a2, a3 = a0 + a * p, a1 + a * q, a2 + a * r, a3 + a * s
            b0, b1, b2, b3 = b0 + b * p, b1 + b * q, b2 + b * r, b3 + b * s
            c0, c1, c2, c3 = c0 + c * p, c1 + c * q, c2 + c * r, c3 + c * s
            d0, d1, d2, d3 = d0 + d * p, d1 + d * q, d2 + d * r, d3 + d * s
        result[0, k], result[0, k + 1], result[0, k + 2], result[0, k + 3] = a0, a1, a2, a3
        result[1, k], result[1, k + 1], result[1, k + 2], result[1, k + 3] = b0, b1, b2, b3
        result[2, k], result[2, k + 1], result[2, k + 2], result[2, k + 3] = c0, c1, c2, c3
        result[3, k], result[3, k + 1], result[3, k + 2], result[3, k + 3] = d0, d1, d2, d3


@_compiled
def _copy(source: ndarray, target: ndarray) -> None:
    """Numba's assignment to a slice is several times slower, to compile and to run."""
    for j in range(len(target)):
        target[j] = source[j]


@_compiled
def transpose(matrix: ndarray, result: ndarray) -> None:
    """In strips, so that both sides stay in the cache."""
    for first in range(0, len(matrix), 16):
        for k in range(matrix.shape[1]):
            for j in range(first, min(first + 16, len(matrix))):
                result[k, j] = matrix[j, k]


@_compiled
def in_blocks(lengths: ndarray, order: ndarray) -> ndarray:
    """(blocks, BLOCK, 2): each sample's first cell and its length, in the given order."""
    blocks, ends = np.zeros((-(-len(order) // BLOCK), BLOCK, 2), np.int64), lengths.cumsum()
    for rank, sample in enumerate(order):
        blocks[rank // BLOCK, rank % BLOCK, 0] = ends[sample] - lengths[sample]
        blocks[rank // BLOCK, rank % BLOCK, 1] = lengths[sample]
    return blocks


@_compiled
def find_repeats(bits: ndarray, places: ndarray, rows: ndarray, distinct: ndarray) -> int:
    """Fill `distinct` and `rows` so that bits[distinct[rows]] equals bits[places], and count the distinct."""
    table, count = np.full(2 * len(places) + 1, -1), 0
    for cell, place in enumerate(places):
        key = np.uint32(0)
        for j in range(bits.shape[1]):
            key += (bits[place, j] ^ bits[place, j] >> 15) * np.uint32((2 * j + 1) ** 3)
        slot = np.uint32(key) % len(table)
        row = table[slot]
        # Of two vectors that share a slot, the earlier is forgotten. That costs a little time at most.
        if row < 0 or _differ(bits[distinct[row]], bits[place]):
            row = table[slot] = count
            distinct[row] = place
            count += 1
        rows[cell] = row
    return count


@_compiled
def _differ(first: ndarray, second: ndarray) -> bool:
    count = 0
    for j in range(len(first)):
        count += first[j] != second[j]
    return count > 0


@_compiled
def add_rows(values: ndarray, rows: ndarray, total: ndarray) -> None:
    """total[rows] += values, where a row may come many times."""
    for cell, row in enumerate(rows):
        source, target = values[cell], total[row]
        for j in range(len(target)):
            target[j] += source[j]


@_compiled
def forward(
    blocks: ndarray,
    places: ndarray,
    u: ndarray,
    inputs: ndarray,
    rows: ndarray,
    outputs: ndarray,
    gates: ndarray,
    past_c: ndarray,
    past_h: ndarray,
) -> None:
    """i, f, g, o = σ, σ, tanh, σ of (W x + b + U h');  c = f c' + i g;  h = o tanh c.

    Args:
        blocks: from `in_blocks`, with the longest sample first.
        places: (cells), each one's row of `outputs`, which gets h.
        inputs, rows: W x + b of each distinct x, and each cell's row in that.
        gates, past_c, past_h: these get what `backward` needs of each cell, unless they have no rows.
    """
    width = outputs.shape[1]
    for block in blocks:
        sums = np.zeros((BLOCK, 4 * width), float32)
        cs, hs = np.zeros((BLOCK, width), float32), np.zeros((BLOCK, width), float32)
        for step in range(block[0, 1]):
            if step:
                _product(sums, hs, u)
            for sample in range(BLOCK):
                if step >= block[sample, 1]:
                    break
                cell, z, c, h = block[sample, 0] + step, sums[sample], cs[sample], hs[sample]
                i, f, g, o = z[:width], z[width : 2 * width], z[2 * width : 3 * width], z[3 * width :]
                projected = inputs[rows[cell]]
                # σ(z) = (1 + tanh(z / 2)) / 2, so one loop serves all four gates.
                for j in range(4 * width):
                    is_g = 2 * width <= j < 3 * width
                    squashed = tanh((z[j] + projected[j]) * (ONE if is_g else HALF))
                    z[j] = squashed if is_g else HALF + HALF * squashed
                if len(gates):
                    _copy(z, gates[cell])
                    _copy(c, past_c[cell])
                    _copy(h, past_h[cell])
                for j in range(width):
                    c[j] = f[j] * c[j] + i[j] * g[j]
                    h[j] = o[j] * tanh(c[j])
                _copy(h, outputs[places[cell]])


@_compiled
def backward(
    blocks: ndarray,
    places: ndarray,
    u_t: ndarray,
    gates: ndarray,
    past_c: ndarray,
    d_outputs: ndarray,
    d_sums: ndarray,
) -> None:
    """Fill `d_sums`, (cells, 4 hidden), with the gradient of W x + b + U h'.

    `u_t` is Uᵀ, with rows of zeros up to a multiple of BLOCK. The rest is as in `forward`.
    """
    width = d_outputs.shape[1]
    for block in blocks:
        d_zs = np.zeros((BLOCK, 4 * width), float32)
        d_cs, d_hs = np.zeros((BLOCK, width), float32), np.zeros((BLOCK, len(u_t)), float32)
        for step in range(block[0, 1] - 1, -1, -1):
            for sample in range(BLOCK):
                if step >= block[sample, 1]:
                    break
                cell, d_z, d_c, d_h = block[sample, 0] + step, d_zs[sample], d_cs[sample], d_hs[sample]
                z, c, d_output = gates[cell], past_c[cell], d_outputs[places[cell]]
                i, f, g, o = z[:width], z[width : 2 * width], z[2 * width : 3 * width], z[3 * width :]
                d_i, d_f, d_g, d_o = d_z[:width], d_z[width:], d_z[2 * width :], d_z[3 * width :]
                for j in range(width):
                    d_state, squashed = d_h[j] + d_output[j], tanh(f[j] * c[j] + i[j] * g[j])
                    d_o[j] = d_state * squashed * o[j] * (ONE - o[j])
                    d_c[j] += d_state * o[j] * (ONE - squashed * squashed)
                for j in range(width):
                    d_i[j] = d_c[j] * g[j] * i[j] * (ONE - i[j])
                    d_g[j] = d_c[j] * i[j] * (ONE - g[j] * g[j])
                for j in range(width):
                    d_f[j] = d_c[j] * c[j] * f[j] * (ONE - f[j])
                    d_c[j] *= f[j]
                _copy(d_z, d_sums[cell])
            if step:
                _product(d_hs, d_zs, u_t)
