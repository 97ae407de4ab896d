"""For variants that run the clients' models on the held-out domain in training mode."""

from dataclasses import replace

from recording import Recorder

from fedcore.plugin import Fit, Job, Server, Update


def target_job(server: Server) -> Job:
    """As many epochs as a client has. A round's jobs all get the same augmented batches."""
    return server.target_job(server.federation.spec.train.epochs)


def run_on_target(updates: list[Update], server: Server) -> list[Fit]:
    """Each client's model sees those batches, which moves its statistics but not its weights."""
    job = target_job(server).trained_with(weight_decay=0.0)
    jobs = [
        replace(
            job,
            weights=server.weights + update.delta,
            statistics=update.statistics,
            losses=(Recorder(job.steps),),
        )
        for update in updates
    ]
    return server.federation.trainer.fit(jobs)
