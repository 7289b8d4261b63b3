"""The lasting record of a sweep: an Optuna study in a file, or in PostgreSQL."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
import sqlalchemy
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial, TrialState

from dlmf.errors import DlmfError, require_extra
from dlmf.passwords import without_secrets
from dlmf.runs.identity import require_same
from dlmf.search.definition import Search
from dlmf.search.jobs import TrialResult

STUDY_VERSION = 2
ADDING_A_TRIAL = -1


class Study:
    """A study that this process has to itself. Each trial is stored when it starts and when it ends."""

    def __init__(self, storage: BaseStorage, name: str, search: Search, concurrency: int) -> None:
        self.storage, identity = storage, search.identity
        direction: Any = "maximize" if search.maximises else "minimize"
        self.study = optuna.create_study(
            storage=storage, study_name=name, direction=direction, load_if_exists=True
        )
        self.id = storage.get_study_id_from_name(name)
        self.mine: set[int] = set()
        if "dlmf" not in self.study.user_attrs:
            if self.trials:
                raise DlmfError(f"the study {name!r} is not one of dlmf's; choose another search.study")
            header = {"version": STUDY_VERSION, "identity": identity, "concurrency": concurrency}
            self.study.set_user_attr("dlmf", header)
        header = self.study.user_attrs["dlmf"]
        if header["version"] > STUDY_VERSION:
            raise DlmfError(f"the study {name!r} has format version {header['version']}; upgrade dlmf")
        require_same(header["identity"], identity, f"the study {name!r}", header["version"], "search.study")
        # The first start's, so that resuming on other hardware plans the same trials.
        self.concurrency: int | None = header["concurrency"]

    @property
    def trials(self) -> list[FrozenTrial]:
        return self.study.get_trials(deepcopy=False)

    def next_trial(
        self, total: int, propose: Callable[[list[FrozenTrial]], FrozenTrial | None]
    ) -> FrozenTrial | None:
        """A trial for this process to run: one whose process has gone, or else a new one."""
        with self._adding():
            trials = self.trials
            for trial in trials:
                runs_elsewhere = not trial.state.is_finished() and trial.number not in self.mine
                if runs_elsewhere and self._claim(trial.number):
                    # Its owner may have finished it since the list was read.
                    if not self.trials[trial.number].state.is_finished():
                        return trial
                    self._release(trial.number)
            if len(trials) >= total or (proposal := propose(trials)) is None:
                return None
            self._claim(len(trials))
            self.study.add_trial(proposal)
            return self.trials[-1]

    def finish(self, number: int, result: TrialResult) -> None:
        trial_id = self.storage.get_trial_id_from_study_id_trial_number(self.id, number)
        for epoch, loss in result.rungs.items():
            self.storage.set_trial_intermediate_value(trial_id, epoch, loss)
        self.storage.set_trial_user_attr(trial_id, "epochs", result.epochs)
        if result.error:
            self.storage.set_trial_user_attr(trial_id, "error", result.error)
        # Optuna gives a pruned trial its last rung's value.
        self.study.tell(
            number, result.value if result.state == "COMPLETE" else None, TrialState[result.state]
        )
        self._release(number)

    @contextmanager
    def _adding(self) -> Iterator[None]:
        yield

    def _claim(self, number: int) -> bool:
        self.mine.add(number)
        return True

    def _release(self, number: int) -> None:
        self.mine.remove(number)


class SharedStudy(Study):
    """A process holds an advisory lock for each trial that it runs.

    PostgreSQL drops the locks of a lost connection, so an orphan is known exactly, with no heartbeat.
    """

    def __init__(self, connection: sqlalchemy.Connection, *study: Any) -> None:
        self.connection = connection
        # Optuna's creation of its tables is not safe from several processes at once.
        self._call("pg_advisory_lock", 0, 0)
        url = connection.engine.url.render_as_string(hide_password=False)
        super().__init__(RDBStorage(url, engine_kwargs={"pool_pre_ping": True}), *study)
        self._call("pg_advisory_unlock", 0, 0)
        self.concurrency = None

    def _call(self, function: str, *key: int) -> bool:
        parts = (sqlalchemy.cast(part, sqlalchemy.Integer) for part in key)
        return bool(self.connection.scalar(sqlalchemy.select(getattr(sqlalchemy.func, function)(*parts))))

    @contextmanager
    def _adding(self) -> Iterator[None]:
        self._call("pg_advisory_lock", self.id, ADDING_A_TRIAL)
        yield
        self._call("pg_advisory_unlock", self.id, ADDING_A_TRIAL)

    def _claim(self, number: int) -> bool:
        return self._call("pg_try_advisory_lock", self.id, number) and super()._claim(number)

    def _release(self, number: int) -> None:
        self._call("pg_advisory_unlock", self.id, number)
        super()._release(number)


class _FolderIsLocked(JournalFileOpenLock):
    """The sweep holds its whole folder. Optuna's lock file would outlive a kill, and stall a restart."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def journal_storage(path: Path) -> JournalStorage:
    if path.exists():
        # A full disk or a power cut can leave half a line, and the next entry must not be joined to it.
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return JournalStorage(JournalFileBackend(str(path), _FolderIsLocked(str(path))))


@contextmanager
def shared_study(url: str, *study: Any) -> Iterator[SharedStudy]:
    require_extra("cluster", "psycopg")
    try:
        address = sqlalchemy.make_url(url).set(drivername="postgresql+psycopg")
        engine = sqlalchemy.create_engine(
            address, isolation_level="AUTOCOMMIT", poolclass=sqlalchemy.NullPool
        )
        with engine.connect() as connection:
            # So that the server also notices, within a minute or two, a machine that loses power.
            connection.exec_driver_sql("SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 5")
            yield SharedStudy(connection, *study)
    except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        reason = str(error.__cause__ or error).splitlines()[0]
        raise DlmfError(f"cannot use the storage {without_secrets(url)}: {without_secrets(reason)}") from None
