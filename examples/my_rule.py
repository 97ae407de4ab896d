import torch

from fedcore.plugin import Aggregator, Context, Positive, Verdict


class NearMedian(Aggregator):
    """Averages the updates that lie no further from their median than is typical."""

    name, title = "near-median", "Near the median"

    reach: Positive = 1.0  # in median distances

    def combine(self, updates: torch.Tensor, context: Context) -> Verdict:
        distances = (updates - updates.median(0).values).norm(dim=1)
        near = distances <= self.reach * distances.median()
        return Verdict.weighted(updates, near * context.weights)
