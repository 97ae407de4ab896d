"""FedProto as ATR-Bench's code has it (Local/FedProtoLocal.py, Sever/FedProtoSever.py)."""

from dataclasses import dataclass, replace

from recording import last_epoch_prototypes, recording_last_epoch

from fedcore.plugin import Client, FedProto, Fit, Job, Pass, Server, Update


@dataclass(frozen=True)
class AtrFedProto(FedProto):
    """Each prototype is averaged over its coordinates too, which leaves one number for a class.

    Prototypes come from the features of the last local epoch, and all clients that hold a class
    count the same. Each batch passes through the network twice, and moves its statistics twice.
    """

    name, title = "atr-fedproto", "FedProto"
    replays = "ATR-Bench"

    def plan(self, job: Job, client: Client, server: Server) -> Job:
        if len(server.statistics):
            job = replace(job, passes={**job.passes, "second": Pass()})
        return recording_last_epoch(super().plan(job, client, server))

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        if not fit.steps:
            return update
        sent = last_epoch_prototypes(fit, server.federation.spec.dataset.classes)
        return update.sending(sent | {"prototypes": sent["prototypes"].mean(1, keepdim=True)})
