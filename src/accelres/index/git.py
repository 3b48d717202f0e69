"""Pin a git URL to a commit and check that commit out."""

import os
import re
from pathlib import Path

from accelres.inputs.evaluate import expand_variables
from accelres.model.errors import HostError, InputError, NetworkError
from accelres.support.process import ChildError, ChildTimeoutError, run_child
from accelres.support.untrusted import one_line, without_credentials

TIME_LIMIT_SECONDS = 900

_URL = re.compile(r"(?i)(?:(?:https?|ssh|git)://(?![^/]*@-)[^-/]|file:///?[^/]).*")
_REVISION = re.compile(r"(?!.*\.\.)\w[\w./+@=,#-]*")
# Inside a commit hook these point at the user's own repository, which must not be touched.
_REPOSITORY_VARIABLES = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|COMMON_DIR|NAMESPACE|PREFIX)$")


def is_commit(revision: str | None) -> bool:
    return re.fullmatch(r"[0-9a-f]{40}", revision or "") is not None


class Repository:
    """One revision of a remote repository, with `folder` as the place to check it out."""

    def __init__(self, url: str, revision: str | None, folder: Path) -> None:
        self.shown = without_credentials(url)
        self._url = expand_variables(url)
        self._revision = expand_variables(revision or "HEAD")
        self._folder = folder
        self._is_complete = False
        # Neither may be taken for an option, by git or by the ssh that it starts.
        if not (_URL.fullmatch(self._url) and self._url.isprintable()):
            raise InputError(f"{self.shown} is not a git URL", "use git+https://, git+ssh:// or git+file://")
        if not _REVISION.fullmatch(self._revision):
            raise InputError(f"{revision!r} is not a git revision", "name a branch, a tag or a commit")

    @property
    def is_local(self) -> bool:
        return self._url.lower().startswith("file:")

    def commit(self) -> str:
        """Return the full commit of the revision. The history is fetched only for an abbreviated commit."""
        revision = self._revision
        if is_commit(revision.lower()):
            return revision.lower()
        listed = self._git("ls-remote", "--", self._url, revision, f"{revision}^{{}}")
        commits = {name: commit for commit, _, name in (line.partition("\t") for line in listed.splitlines())}
        for name in (f"refs/heads/{revision}", f"refs/tags/{revision}", revision):
            if found := commits.get(f"{name}^{{}}") or commits.get(name):
                return found
        if not re.fullmatch(r"[0-9a-fA-F]{4,39}", revision):
            raise self._no_such_revision()
        self._fetch_history()
        return self._verified(revision)

    def check_out(self, commit: str) -> None:
        if not self._is_complete:
            self._git("init", "--quiet")
            try:
                self._git("fetch", "--quiet", "--depth=1", "--", self._url, commit)
            except NetworkError:  # Not every server lets a single commit be fetched.
                self._fetch_history()
        self._git("checkout", "--quiet", "--detach", self._verified(commit), "--")

    def complete(self) -> None:
        """Add what a build may need: tags and history, from which versions are derived, and submodules."""
        if not self._is_complete:
            self._fetch_history()
        if (self._folder / ".gitmodules").exists():
            self._git("-c", f"remote.origin.url={self._url}", "submodule", "update", "--init", "--recursive", "--quiet")

    def is_checked_out(self) -> bool:
        """Whether the folder holds the commit and nothing else. A copy may have lost its files' permissions."""
        changes = self._git("-c", "core.fileMode=false", "status", "--porcelain", "--ignored")
        return self._verified("HEAD") == self._revision and not changes

    def _fetch_history(self) -> None:
        self._git("init", "--quiet")
        deepen = ["--unshallow"] if (self._folder / ".git" / "shallow").exists() else []
        self._git("fetch", "--quiet", "--tags", *deepen, "--", self._url, "+refs/heads/*:refs/remotes/origin/*")
        self._is_complete = True

    def _verified(self, revision: str) -> str:
        try:
            return self._git("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}").strip()
        except NetworkError:
            raise self._no_such_revision() from None

    def _no_such_revision(self) -> InputError:
        return InputError(f"{self.shown} has no branch, tag or commit {self._revision}", "check what follows the `@`")

    def _git(self, *arguments: str) -> str:
        environment = {name: value for name, value in os.environ.items() if not _REPOSITORY_VARIABLES.match(name)}
        try:
            done = run_child(
                ["git", "-c", "protocol.ext.allow=never", *arguments],
                folder=self._folder,
                variables={"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", **environment},
                time_limit=TIME_LIMIT_SECONDS,
            )
        except ChildTimeoutError:
            raise NetworkError(f"git took over {TIME_LIMIT_SECONDS} s to read {self.shown}", "try again") from None
        except ChildError:
            raise HostError(f"git is needed to read {self.shown}", "install git, or put it on PATH") from None
        if done.status:
            said = done.stderr.replace(self._url, self.shown).strip().partition("\n\n")[0]
            raise NetworkError(f"git cannot read {self.shown}: {one_line(said)[:400]}", "check the URL and your access")
        return done.stdout
