"""How runs are carried out: choices such as the device, which are no part of a spec."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from fedcore.core.result import Result
from fedcore.core.spec import Spec
from fedcore.data.store import Store
from fedcore.util.errors import UserError, needing_extra
from fedcore.util.progress import OnRound


def _ignore(row: dict[str, float]) -> None:
    """Stand in for `on_round` when nobody watches the run."""


@dataclass(frozen=True)
class Runner:
    store: Store
    device: str | None = None
    threads: int | None = None
    trainer: str = "auto"
    state_mb: float = 512
    tensorboard: bool = False
    continues: bool = True  # whether a finished run with fewer rounds may be continued

    def run(
        self, spec: Spec, out: Path | None, on_round: OnRound = _ignore, search: Path | None = None
    ) -> Result:
        """Return the run's result. A spec with `tune` is first searched, in `search` or `out`."""
        with ExitStack() as stack:
            if spec.tune:
                home = out or Path(stack.enter_context(tempfile.TemporaryDirectory()))
                spec = self.tuned(spec, search or home / "search")
            if self.tensorboard:
                if out is None:
                    raise UserError("tensorboard: it needs a folder to write to; give `out`")
                on_round = stack.enter_context(_logging(out / "tensorboard", on_round))
            return self._train(spec, out, on_round)

    def tuned(self, spec: Spec, folder: Path) -> Spec:
        from fedcore.runs.tuning import tuned

        return tuned(spec, folder, self._train)

    def _train(self, spec: Spec, out: Path | None, on_round: OnRound) -> Result:
        from fedcore.runs.execute import execute

        engine = self.device, self.threads, on_round, self.trainer, self.state_mb, self.continues
        return execute(spec, out, self.store, *engine)


@contextmanager
def _logging(folder: Path, then: OnRound) -> Iterator[OnRound]:
    with needing_extra("tensorboard"):
        import tensorboard  # noqa: F401
    from torch.utils.tensorboard import SummaryWriter

    writers: list[SummaryWriter] = []

    def log(row: dict[str, float]) -> None:
        step = int(row["round"])
        if not writers:  # a resumed run plays again the rounds since its checkpoint
            writers.append(SummaryWriter(str(folder), purge_step=step, flush_secs=10))
        for name in row.keys() - {"round"}:
            writers[0].add_scalar(name, row[name], step)
        then(row)

    try:
        yield log
    finally:
        for writer in writers:
            writer.close()
