"""FedOpt as ATR-Bench's code has it (Sever/FedOptSever.py)."""

from dataclasses import dataclass, replace

from fedcore.plugin import Client, FedOpt, Fit, ProperShare, Server, Step, Update


@dataclass(frozen=True)
class AtrFedOpt(FedOpt):
    """All clients count the same, whatever their size.

    The code's ResNets list every weight under two names. The server means to load only the
    clients' mean statistics, but under the second names it loads their mean weights too. Its
    optimiser then steps from that mean, and not from the global model. `from_mean` copies that.
    """

    name, title = "atr-fedopt", "FedOpt"
    replays = "ATR-Bench"

    momentum: ProperShare = 0.9
    from_mean: bool = False

    def report(self, update: Update, fit: Fit, client: Client, server: Server) -> Update:
        return replace(update, weight=1)

    def merge(self, step: Step, server: Server) -> Step:
        moved = super().merge(step, server)
        if self.from_mean:
            return replace(moved, delta=step.delta + moved.delta)
        return moved
