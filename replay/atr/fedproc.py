"""FedProc as ATR-Bench's code has it (Local/FedProcLocal.py, Sever/FedProcSever.py)."""

from dataclasses import dataclass

from recording import last_epoch_prototypes, recording_last_epoch

from fedcore.plugin import Client, Fit, Job, Prototypical, Server, Update, prototype_loss


@dataclass(frozen=True)
class AtrFedProc(Prototypical):
    """The prototypes' share of the loss is 1 - t / (T - 1), so the first round has no loss at all.

    The head gets features that are not normalised. Prototypes come from the features of the last
    local epoch, and all clients that hold a class count the same.
    """

    name, title = "atr-fedproc", "FedProc"
    replays = "ATR-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        share = 1 - server.round / max(1, job.train.rounds - 1)
        job = job.with_main_loss_times(1 - share)
        if "prototypes" in server.memory:
            job = job.with_loss(lambda batch: share * prototype_loss(server.memory, 1.0, batch))
        return recording_last_epoch(job)

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        if not fit.steps:
            return update
        return update.sending(last_epoch_prototypes(fit, server.federation.spec.dataset.classes))
