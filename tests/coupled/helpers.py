"""Plain reference code, which shares nothing with the solver."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment


def full(factors):
    letters = "ijklm"[: len(factors)]
    einsum = torch.einsum if isinstance(factors[0], torch.Tensor) else np.einsum
    return einsum(",".join(f"{letter}r" for letter in letters) + f"->{letters}", *factors)


def coupled_pair(seed=0, shapes=((7, 6, 8), (5, 9, 8)), rank=2, noise=(0.2, 0.05), positive=False):
    """Noisy datasets that share their last factor, and the true factors, whose other first rows are 1."""
    random = np.random.default_rng(seed)

    def draw(rows):
        factor = random.normal(size=(rows, rank))
        return np.abs(factor) if positive else factor

    shared = draw(shapes[0][-1])
    truth = [[np.vstack([np.ones(rank), draw(n - 1)]) for n in shape[:-1]] + [shared] for shape in shapes]
    return [random.normal(full(factors), sigma) for factors, sigma in zip(truth, noise, strict=True)], truth


def leaves(fit):
    """The fitted factors as autograd leaves, with the weights in the first."""
    return [
        [torch.tensor(factor, requires_grad=True) for factor in (factors[0] * weights, *factors[1:])]
        for weights, factors in fit.cp_tensors
    ]


def objective(data, factors, noise, couplings, pin_scale):
    total = sum(
        (torch.tensor(y) - full(own))[~np.isnan(y)].square().sum() / sigma**2
        for y, own, sigma in zip(data, factors, noise, strict=True)
    )
    for coupling in couplings:
        count = coupling.components or min(factors[k][0].shape[1] for k in coupling.modes)
        sides = []
        for k, mode in coupling.modes.items():
            side = factors[k][mode][:, count[k] if isinstance(count, dict) else slice(count)]
            if k in (coupling.maps or {}):
                side = torch.tensor(coupling.maps[k]) @ side
            sides.append(side if pin_scale else side / side.norm(dim=0))
        sigma = torch.tensor(coupling.sigma, dtype=torch.float64).reshape(-1, 1)
        offset = 0 if coupling.offset is None else torch.tensor(coupling.offset).reshape(len(sides[0]), -1)
        for side in sides[1:]:
            signs = (1,) if pin_scale else (1, -1)
            terms = [((sides[0] - sign * side - offset) / sigma).square().sum(0) for sign in signs]
            total = total + torch.stack(terms).amin(0).sum()
    return total


def cosines(truth, fitted):
    table = np.abs((truth / np.linalg.norm(truth, axis=0)).T @ (fitted / np.linalg.norm(fitted, axis=0)))
    return table[linear_sum_assignment(table, maximize=True)]
