"""An embedded installation whose home is on a small disk, with the plan's repositories and loops."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.chaos.stage import Stage
from benchmarks.chaos.verdicts import project
from benchmarks.chaos.verdicts.disk import Disk
from benchmarks.chaos.verdicts.injector import Injector
from benchmarks.chaos.verdicts.plan import Base, Goal, Project
from benchmarks.chaos.verdicts.server import Server
from tests.support.installation import Installation
from tests.support.repos import commit, make_repo

# The disk has this much room, and more for what each goal leaves in the home.
DISK_MIB, MIB_PER_GOAL = 300, 0.4
# The default of 30 s would make most of the run a wait.
RETRY_WAIT_SECONDS = 1


class VerdictStage(Stage):
    def __init__(self, folder: Path, goals: Sequence[Goal], seed: int) -> None:
        super().__init__(folder, "embedded")
        self.goals = goals
        self.projects = list(dict.fromkeys(goal.base.project for goal in goals))
        self.disk = Disk(self.folder / "home", DISK_MIB + round(MIB_PER_GOAL * len(goals)))
        self.injector = Injector(goals, seed, self.disk)
        self.server = Server(self.injector)
        # Each base that has been committed, with its commit.
        self.commits: dict[Base, str] = {}

    def repository_of(self, project: Project) -> Path:
        return self.folder / "repositories" / project.name

    def commit_base(self, base: Base) -> str:
        """The base's commit. The first call makes it, as the next commit of its project's main branch."""
        if base not in self.commits:
            self.commits[base] = commit(self.repository_of(base.project), project.files(base), base.name)
        return self.commits[base]

    def _lay_out(self) -> None:
        self._stack.enter_context(self.disk)
        self._stack.callback(self._keep_database)
        self._stack.enter_context(self.server)
        super()._lay_out()

    def _host(self, name: str, env: dict[str, str]) -> Installation:
        return super()._host(name, env | {"LOOPTOWER_RETRY_WAIT": str(RETRY_WAIT_SECONDS)})

    def _add_loops(self) -> None:
        self.must("PUT", f"/api/harnesses/{project.HARNESS}", project.harness(self.server.url))
        for each in self.projects:
            repository = make_repo(self.repository_of(each), {"README": "It adds two numbers.\n"})
            self.must("POST", "/api/loops", {"source": project.loop(each, repository, self.server.url)})

    def _keep_database(self) -> None:
        """The home goes with its disk, and a failed run is hard to explain without the database."""
        for path in self.disk.folder.glob("looptower.sqlite3*"):
            shutil.copy(path, self.folder)
