"""Deals a reasoning dataset's problems out to the clients and the evaluator."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fedcore.core.language import LanguageModel, ProblemSource
from fedcore.core.problems import Problem, ReasoningDataset, problem_sets
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.privacy.canaries import canary, secret_of
from fedcore.runs.client_data import ClientData, data_warnings, with_found_sizes
from fedcore.util.randomness import stream


def distribute_problems(spec: Spec, store: Store, device: torch.device) -> ClientData:
    data = store.prepare(spec.dataset)
    assignment = store.partition(spec, data)
    spec = with_found_sizes(spec, data, assignment)
    dataset, model = spec.dataset, spec.model
    assert isinstance(dataset, ReasoningDataset) and isinstance(model, LanguageModel)
    sets = problem_sets(data.train, data.test)
    training, public = sets.pop("train"), sets.pop("public", [])
    sets = {name: _sampled(problems, spec) for name, problems in sets.items()}
    test = ProblemSource(sets.pop("test"), model.tokenizer(dataset, store), dataset.target, device)

    held = [[training[row] for row in rows] for rows in assignment.clients]
    for client, problems in enumerate(held):
        problems += [canary(client, secret_of(client, spec.seed))] * (dataset.canaries or 0)
    pools = spec.method.baseline and spec.method.baseline.pools
    return ClientData(
        spec=spec,
        order=list(range(len(held))),
        clients=[replace(test.of(own).samples(), client=id) for id, own in enumerate(held)],
        pooled=test.of([each for own in held for each in own]).samples() if pools else None,
        test=test.samples(),
        # Nobody may learn from the public problems' solutions.
        problems=sets | {"public": [Problem(each.question) for each in public]},
        client_names=spec.partition.client_names(data, dataset, assignment),
        fingerprint=data.fingerprint,
        difference=data.difference,
        warnings=data_warnings(spec, [data], assignment),
    )


def _sampled(problems: Sequence[Problem], spec: Spec) -> list[Problem]:
    """Return at most `train.eval_samples` of the problems, in their order."""
    rows = stream(spec.seed, "sampled for scoring").permutation(len(problems))
    return [problems[row] for row in sorted(rows[: spec.train.eval_samples])]
