"""FedGA as ATR-Bench's code has it (Sever/FedProxGASever.py, Local/FedProxLocal.py)."""

from dataclasses import dataclass, replace

from fedcore.plugin import (
    Client,
    Fit,
    Job,
    NonNegative,
    NotApplicableError,
    Query,
    Reweighting,
    Samples,
    Server,
    Spec,
    Stage,
    Step,
    Update,
    stream,
)

MU = 1e-4  # the configured 0.01, times the fixed factor in the code's FedProx
LEAST_WEIGHT = 1e-12  # a weight of 0 would read as a rejected update


@dataclass(frozen=True)
class AtrFedGa(Reweighting):
    """FedProx clients are averaged by weights that belong to places in a shuffled order.

    The order is new in every round, so a weight does not stay with a client. A place gains weight
    if the global model beats its client's own, which is the reverse of FedGA's rule. The global
    model is scored on the domain's test images, and the client's on a fixed sample of them, with
    augmentation. PACS has a validation list for that sample, and `last_tenth` stands in for it.
    """

    name, title = "atr-fedga", "FedGA"
    replays = "ATR-Bench"
    stage = Stage.REVIEW
    gathers = validates_on_test = True

    step: NonNegative = 0.2
    last_tenth: bool = False

    def check(self, spec: Spec) -> list[str]:
        if spec.partition.name != "domain" or spec.scores_clients:
            raise NotApplicableError(
                f"method: {self.name} reads the test images of each client's domain; "
                "use the atr protocol and the domain partition"
            )
        return super().check(spec)

    def start(self, server: Server) -> Server:
        count = len(server.federation.clients)
        return server.remembering({"mixture": server.weights.new_full((count,), 1 / count)})

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        return job.pulled_to(server.weights, MU)

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        weight = float(server.memory["mixture"][place_of(client.id, server)])
        return replace(update, weight=max(weight, LEAST_WEIGHT))

    def merge(self, step: Step, server: Server) -> Step:
        federation, mixture = server.federation, server.memory["mixture"]
        gaps = mixture.new_zeros(len(mixture))
        for update in step.updates:
            test = federation.validation_of(update.client)
            merged = Query(server.weights + step.delta, step.statistics, test)
            own = update.query(server, self.sample(update.client, server))
            after, before = (round(s.accuracy, 2) for s in federation.trainer.score([merged, own]))
            gaps[place_of(update.client, server)] = after - before
        if not gaps.any():  # the code would divide by zero
            return step
        size = self.step * (1 - (server.round - 1) / federation.spec.train.rounds)
        mixture = (mixture + size / len(mixture) * gaps / gaps.abs().max()).clamp(0, 1)
        return step.remembering({"mixture": mixture / mixture.sum()})

    def sample(self, client: int, server: Server) -> Samples:
        """The same images in every round, newly augmented. Their share is the partition's."""
        spec, pool = server.federation.spec, server.federation.validation_of(client)
        count = max(1, len(pool) // 10) if self.last_tenth else len(pool)
        shuffled = len(pool) - count + stream(spec.seed, client, "sample").permutation(count)
        chosen = pool.subset(shuffled[: max(1, int(spec.partition.ratio * count))])
        return chosen.augmented_once(server.key(client, "views"))


def place_of(client: int, server: Server) -> int:
    """The client's place in this round's order."""
    return int(stream(*server.key("order")).permutation(len(server.federation.clients))[client])
