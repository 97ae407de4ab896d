"""The clients' optimisers, as steps on the stacked weights of several models.

They call the kernels of `torch.optim`, whose own classes take seconds to import. Their state starts
at zero in every job.
"""

import torch
from torch import Tensor

from fedcore.core.settings import Train


class Sgd:
    """SGD with momentum. Every tensor's first axis is the model."""

    decouples_decay = False  # whether weight decay bypasses the gradient

    def __init__(self, train: Train, weights: list[Tensor]) -> None:
        self.train = train
        self.velocities = list(map(torch.zeros_like, weights)) if train.momentum else []
        self.state = self.velocities

    def step(self, weights: list[Tensor], gradients: list[Tensor], decay: float) -> None:
        """Change `weights` in place. They are those of the first few models, which still train."""
        torch._fused_sgd_(
            weights,
            gradients,
            _first_models(self.velocities, weights),
            weight_decay=decay,
            momentum=self.train.momentum,
            lr=self.train.lr,
            dampening=0,
            nesterov=False,
            maximize=False,
            is_first_step=False,
        )


class Adam:
    """Adam (Kingma and Ba, ICLR 2015), with PyTorch's defaults for its betas and epsilon."""

    decouples_decay = False

    def __init__(self, train: Train, weights: list[Tensor]) -> None:
        self.train = train
        self.velocities: list[Tensor] = []
        self._means = list(map(torch.zeros_like, weights))
        self._squares = list(map(torch.zeros_like, weights))
        self._steps = weights[0].new_zeros(())  # all models start together
        self.state = [*self._means, *self._squares, self._steps]

    def step(self, weights: list[Tensor], gradients: list[Tensor], decay: float) -> None:
        self._steps += 1
        kernel = torch._fused_adamw_ if self.decouples_decay else torch._fused_adam_
        kernel(
            weights,
            gradients,
            _first_models(self._means, weights),
            _first_models(self._squares, weights),
            [],
            [self._steps] * len(weights),
            lr=self.train.lr,
            beta1=0.9,
            beta2=0.999,
            weight_decay=decay,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


class AdamW(Adam):
    """Adam with decoupled weight decay (Loshchilov and Hutter, ICLR 2019)."""

    decouples_decay = True


Optimizer = Sgd | Adam
OPTIMIZERS: dict[str, type[Optimizer]] = {"sgd": Sgd, "adam": Adam, "adamw": AdamW}


def _first_models(state: list[Tensor], weights: list[Tensor]) -> list[Tensor]:
    count = len(weights[0])
    if not state or len(state[0]) == count:
        return state
    return [tensor[:count] for tensor in state]
