"""An LSTM for the CPU that computes on real steps alone, and projects each distinct word once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.modules import lstm_kernels as kernels
from dlmf.modules.lstm_kernels import BLOCK
from dlmf.modules.products import product_type, rounded_up

# The multiplications that repay a thread. For its first milliseconds, one of torch's still spins on its core.
WORK_PER_THREAD = 300_000_000


class _Cells:
    """The real steps of a batch, in the terms of `lstm_kernels`.

    Attributes:
        distinct: the place of each distinct step, and then some filler that no cell reads.
    """

    def __init__(self, steps: np.ndarray, real: np.ndarray, merges: bool) -> None:
        self.places, lengths = real.ravel().nonzero()[0], real.sum(1)
        self.blocks = kernels.in_blocks(lengths, (-lengths).argsort(kind="stable"))
        self.rows, distinct = np.arange(count := len(self.places)), np.zeros(rounded_up(count), np.int64)
        if merges:
            count = kernels.find_repeats(steps.view(np.uint32), self.places, self.rows, distinct)
        else:
            distinct[:count] = self.places
        self.distinct = torch.from_numpy(distinct[: rounded_up(count)])

    def run(self, kernel: Callable[..., None], weight: np.ndarray, *arrays: np.ndarray) -> None:
        """Blocks share nothing, so their results are the same on any number of threads."""
        work = len(self.places) * weight.size
        threads = min(torch.get_num_threads(), len(self.blocks), work // WORK_PER_THREAD)
        if threads < 2:
            kernel(self.blocks, self.places, weight, *arrays)
            return
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda block: kernel(block[None], self.places, weight, *arrays), self.blocks))


class _LSTM(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, steps: Tensor, w: Tensor, u: Tensor, bias: Tensor, mask: Tensor, keeps: bool
    ) -> Any:
        # Equal steps would each need a gradient of their own.
        cells = _Cells(steps.numpy(), mask.numpy(), merges=not ctx.needs_input_grad[0])
        count, width = len(cells.places), u.shape[1]
        kind = product_type(count * (w.numel() + u.numel()))
        x, w = steps.index_select(0, cells.distinct).to(kind), w.to(kind)
        inputs, outputs = torch.addmm(bias.to(kind), x, w.T).float(), u.new_zeros(*mask.shape, width)
        saved = [u.new_empty(rounded_up(count) * keeps, size) for size in (4 * width, width, width)]
        filled = outputs.numpy().reshape(-1, width), *(part.numpy() for part in saved)
        cells.run(kernels.forward, u.numpy(), inputs.numpy(), cells.rows, *filled)
        ctx.save_for_backward(x, w, u, *saved)
        ctx.cells = cells
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_outputs: Tensor) -> Any:
        (x, w, u, gates, past_c, past_h), cells = ctx.saved_tensors, ctx.cells
        count, width = len(cells.places), u.shape[1]
        u_t = u.new_empty(width + -width % BLOCK, len(u)).numpy()
        kernels.transpose(u.numpy(), u_t)
        d_sums, d_inputs = torch.empty_like(gates), u.new_zeros(len(x), len(u))
        d_sums.numpy()[count:] = past_h.numpy()[count:] = u_t[width:] = 0
        d_states = d_outputs.contiguous().numpy().reshape(-1, width)
        cells.run(kernels.backward, u_t, gates.numpy(), past_c.numpy(), d_states, d_sums.numpy())
        kernels.add_rows(d_sums.numpy(), cells.rows, d_inputs.numpy())
        d_bias, d_inputs, d_steps = d_inputs.sum(0), d_inputs.to(x.dtype), None
        if ctx.needs_input_grad[0]:
            d_steps = u.new_zeros(len(d_states), w.shape[1])
            d_steps.index_copy_(0, cells.distinct[:count], (d_inputs @ w)[:count].float())
        d_u = d_sums.to(x.dtype).T @ past_h.to(x.dtype)
        return d_steps, (d_inputs.T @ x).float(), d_u.float(), d_bias, None, None


def compiled_lstm(steps: Tensor, mask: Tensor, w: Tensor, u: Tensor, bias: Tensor) -> Tensor:
    """From (batch, steps, dim) to (batch, steps, hidden) in float32, with zeros at absent steps."""
    # The kernels check no index.
    if steps.shape[:-1] != mask.shape or mask.dim() != 2:
        raise DlmfError(f"an LSTM got steps of shape {tuple(steps.shape)} and a mask of {tuple(mask.shape)}")
    steps = steps.float().contiguous().flatten(0, 1)
    return _LSTM.apply(steps, w, u.contiguous(), bias, mask.bool(), torch.is_grad_enabled())
