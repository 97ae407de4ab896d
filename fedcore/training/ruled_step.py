"""The view of one local step that a job's step rule gets. It works on flat weights."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from fedcore.core.job import Job
from fedcore.core.local_step import Probe, StepRule
from fedcore.training.backends import Models, PlainBackend, flat_matrix, unflatten
from fedcore.training.batches import Batches, StepBatch
from fedcore.training.objective import Objective
from fedcore.util.randomness import normal_like


class RuledSteps:
    """Implements `LocalStep` for one step after another, and asks the jobs' rule about each."""

    def __init__(
        self,
        jobs: Sequence[Job],
        backend: PlainBackend,
        objective: Objective,
        trained: Models,
        after_pass: Callable[[StepBatch], None],
    ) -> None:
        self._jobs, self._backend, self._objective = jobs, backend, objective
        self._trained, self._after_pass = trained, after_pass
        # Passes run on these copies, so that the trained weights stay where they are.
        self._scratch = Models(*(list(map(torch.empty_like, each)) for each in self._trained))
        self._states = {name: torch.stack([j.state[name] for j in jobs]) for name in jobs[0].state}
        self._rule, self.lr, self._taken = jobs[0].rule or StepRule(), jobs[0].train.lr, 0
        device = jobs[0].statistics.device
        self._second_batches = iter(Batches.of(jobs, device, True) if self._rule.pairs else ())

    def gradients(self, batch: StepBatch) -> list[Tensor]:
        """Return what the rule gives the optimiser in this step, which may be nothing."""
        self._batches, self._taken = (batch, next(self._second_batches, batch)), self._taken + 1
        self.state = {name: values[: len(batch.sizes)] for name, values in self._states.items()}
        self.weights = flat_matrix(self._in_usual_order(self._trained.parameters))
        gradient = self._rule.gradient(self)
        return [] if gradient is None else self._by_parameter(gradient)

    def final_states(self) -> list[dict[str, Tensor]]:
        rows = range(len(self._jobs))
        return [{name: values[row] for name, values in self._states.items()} for row in rows]

    def probe(self, point: Tensor, is_main: bool = True, second_batch: bool = False) -> Probe:
        leaves = [tensor.detach().requires_grad_() for tensor in self._by_parameter(point)]
        statistics = self._active(self._trained.statistics)
        if statistics and not is_main:
            statistics, trained = self._active(self._scratch.statistics), statistics
            torch._foreach_copy_(statistics, trained)
        return self._pass(self._batches[second_batch], leaves, statistics)

    def sample_gradients(self) -> Iterator[Tensor]:
        leaves = [each.detach().requires_grad_() for each in self._active(self._trained.parameters)]
        for single in self._batches[0].one_by_one():
            gradient = self._pass(single, leaves, self._active(self._trained.statistics)).gradient
            yield gradient.masked_fill_(single.positions[:, None] < 0, 0)

    def noise(self) -> Tensor:
        rows = zip(self._jobs, self.weights, strict=False)
        return torch.stack(
            [normal_like(row, (*job.key, "noise", self._taken)) for job, row in rows]
        )

    def move_to(self, weights: Tensor) -> None:
        self._copy(weights, self._trained.parameters)

    def _by_parameter(self, matrix: Tensor) -> list[Tensor]:
        """Return flat rows as one tensor for each parameter, which the next call overwrites."""
        self._copy(matrix, self._scratch.parameters)
        return self._active(self._scratch.parameters)

    def _pass(self, batch: StepBatch, leaves: list[Tensor], statistics: list[Tensor]) -> Probe:
        models = Models(self._backend.from_memory_order(leaves), statistics)
        losses, seen = self._objective.job_losses(batch, models)
        gradients = list(torch.autograd.grad(losses.sum(), leaves, materialize_grads=True))
        self._after_pass(batch)
        seen = seen._replace(features=seen.features.detach(), logits=seen.logits.detach())
        gradient = flat_matrix(self._backend.from_memory_order(gradients))
        return Probe(gradient, losses.detach(), seen, batch.shares.view(batch.shape))

    def _copy(self, matrix: Tensor, tensors: list[Tensor]) -> None:
        values = unflatten(matrix, self._backend.parameters.values())
        torch._foreach_copy_(self._in_usual_order(tensors), values)

    def _in_usual_order(self, parameters: list[Tensor]) -> list[Tensor]:
        return self._backend.from_memory_order(self._active(parameters))

    def _active(self, tensors: list[Tensor]) -> list[Tensor]:
        """Return the rows of the jobs that have not finished."""
        return [tensor[: len(self._batches[0].sizes)] for tensor in tensors]
