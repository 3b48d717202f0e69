"""URLs and paths. The secrets in the user's URLs are kept apart from the URLs that are shown, cached and locked."""

import io
import netrc
import os
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, unquote, urljoin, urlsplit

from accelres.inputs.evaluate import expand_variables
from accelres.model.errors import InputError, RefusalError
from accelres.model.release import DistFile
from accelres.support.text import read_text
from accelres.support.untrusted import without_credentials

Login = tuple[str, str]

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_AUTHORITY = re.compile(r"(?i)(https?://)(?:([^/]*)@)?([^/?#]*)")
_SAFE_FILENAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+!-]{0,250}")
_CODE_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "huggingface.co")
"""These show a login to nobody who merely keeps a repository there."""
_PLAIN_URL = re.compile(r"https?://[\w.:/%+~=-]+", re.ASCII)


def is_safe_filename(filename: str) -> bool:
    return _SAFE_FILENAME.fullmatch(filename) is not None


def absolute_url(page: str, reference: str) -> str | None:
    """Resolve a page's link and escape it into one word. Return None if it leads from the web to this disk."""
    if _PLAIN_URL.fullmatch(reference):
        return reference
    try:
        escaped = quote(reference.partition("#")[0].strip(), safe="/:?=&%+~@!,*[]", errors="replace")
        url = without_credentials(urljoin(page, escaped))
    except ValueError:
        return None
    return url if is_remote(url) or (url.startswith("file:") and page.startswith("file:")) else None


def is_remote(url: str) -> bool:
    return url[:8].lower().startswith(("http://", "https://"))


def local_path(url: str) -> Path:
    """Return the path of a `file:` URL, or of what is already a path."""
    if not url.startswith("file:"):
        return Path(url).expanduser()
    parts = urlsplit(url)
    path = unquote(parts.path)
    if parts.netloc not in ("", "localhost"):
        return Path(f"//{parts.netloc}{path}")
    return Path(path[1:] if os.name == "nt" and re.match(r"/[A-Za-z]:", path) else path)


def cannot_read(url: str, error: OSError) -> InputError:
    return InputError(f"cannot read {local_path(url)}: {error.strerror or error}", "check the path")


def origin_of(url: str) -> str:
    """Return a URL's scheme, host and port, which is what credentials and connections belong to."""
    match = _AUTHORITY.match(url)
    if not match:
        return ""
    scheme = match[1].lower()
    return scheme + match[3].lower().removesuffix(":443" if scheme == "https://" else ":80")


def host_of(url: str) -> str:
    """Return the host and port of a URL of any scheme, or "" for a path."""
    match = re.match(r"(?i)(?!(?:git\+)?file:)[\w+]+://(?:[^/]*@)?([^/?#]*)", url)
    return match[1].lower() if match else ""


class Addresses:
    """Keeps the secrets of the user's URLs. Only those are expanded, so a page's link cannot read the environment."""

    def __init__(self, logins: Iterable[str] = (), own_hosts: Collection[str] | None = None) -> None:
        self._own_hosts = own_hosts
        self._logins: dict[str, dict[str, Login]] = {}
        self._named: dict[str, list[str]] = {}
        self._prefixes: dict[str, str] = {}
        self._queries: dict[tuple[str, str], str] = {}
        for url in logins:
            # One that cannot be used is reported when it is needed.
            with suppress(InputError, RefusalError):
                self.admit(url)

    def check_variables(self, written: str) -> None:
        """Stop if a URL would send a variable's value to a host that only the project's files name."""
        if "${" not in written:
            return
        expanded = expand_variables(written)
        # git and accelres disagree on the host of such a URL, so it counts as nobody's.
        host = "?" if re.search(r"://[^/]*[?#\\][^/]*@", written) else host_of(expanded)
        if not host or self._is_own(host):
            return
        given = re.match(r"(?:[\w+]+://(?:[^/]*@)?)?(\$\{\w+\})", written)
        value = expand_variables(given[1]) if given else ""
        is_users_choice = host in (value.lower(), host_of(value))
        if not (is_users_choice or (host in _CODE_HOSTS and "${" not in re.sub("://[^/]*@", "", written))):
            variables, shown = ", ".join(_VARIABLE.findall(written)), host_of(written)
            hint = f"if you trust that host with it, add {shown} to the variable ACCELRES_VARIABLE_HOSTS"
            raise RefusalError(f"the project's files would send the value of {variables} to {shown}", hint)

    def _is_own(self, host: str) -> bool:
        own = self._own_hosts
        return own is None or host in own or re.sub(r":\d+$", "", host) in (*own, *self._netrc.keys() - {"default"})

    def admit(self, written: str) -> str:
        """Remember the secrets in a URL or path that the user wrote, and return a URL without them."""
        self.check_variables(written)
        expanded = _expand(written)
        match = _AUTHORITY.match(expanded)
        if not match:
            if "://" in expanded and not expanded.startswith("file:"):
                raise InputError(f"cannot use {without_credentials(written)}", "use an http, https or file URL")
            return local_path(expanded).absolute().as_uri()
        base, rest = match[1] + match[3], expanded[match.end() :]
        if not re.fullmatch(r"(?:[^\s:\[\]]+|\[[\w:.%]+\])(?::\d{1,5})?", match[3]):
            raise InputError("an index or file URL has no valid host", "percent-encode any / or @ in its password")
        logins = self._logins.setdefault(origin_of(base), {})
        self._named.setdefault(origin_of(base), []).append(base + rest)
        if match[2]:
            user, _, password = match[2].partition(":")
            if password or base + rest not in logins:
                logins[base + rest] = (unquote(user), unquote(password))
        as_written = _AUTHORITY.match(written)
        if not as_written:
            return base + rest
        # A variable in the path or the query may be a token, so it stays a variable in everything that is shown.
        path, mark, query = written[as_written.end() :].partition("?")
        if variables := list(_VARIABLE.finditer(path)):
            prefix = path[: variables[-1].end()]
            self._prefixes[base + prefix] = base + _expand(prefix)
        if _VARIABLE.search(query):
            self._queries[origin_of(base), query] = _expand(query)
        return base + path + mark + query

    def reveal(self, url: str) -> str:
        """Return the URL to request, with its variables expanded."""
        return _swap(url, self._prefixes.copy(), self._queries) if "${" in url else url

    def conceal(self, url: str) -> str:
        """Return the URL to show, without its secrets."""
        if self._prefixes or self._queries:
            prefixes = {real: shown for shown, real in self._prefixes.copy().items()}
            url = _swap(url, prefixes, {(key[0], real): key[1] for key, real in self._queries.copy().items()})
        return without_credentials(url)

    def cache_key(self, file: DistFile) -> str:
        """Return a file's key in the cache.

        It holds the URL too, so that one index cannot answer for another's file.
        """
        if is_remote(file.url):
            url = self.reveal(file.url)
            return f"{url.partition('?')[0]} {file.sha256}" if file.sha256 else url
        try:
            status = local_path(file.url).stat()
        except OSError as error:
            raise cannot_read(file.url, error) from None
        return f"{local_path(file.url).absolute()} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def login(self, url: str) -> Login | None:
        """Return the credentials given for this URL's origin (the closest path wins), or else those of netrc."""
        origin = origin_of(url)
        if logins := self._logins.get(origin):
            return logins[_closest(tuple(logins), url)]
        # netrc's `default` entry is for hosts that the user named, not for a project's or wherever a redirect leads.
        fallback = self._netrc.get("default") if origin in self._logins and self._is_own(host_of(url)) else None
        return self._netrc.get(urlsplit(url).hostname or "", fallback)

    def index_of(self, url: str) -> str:
        """Return the closest URL that the user named on the same origin, or else the origin."""
        return _closest(self._named.get(origin_of(url), [origin_of(url)]), url)

    def add_login(self, index: str, login: Login) -> None:
        self._logins.setdefault(origin_of(index), {})[index] = login

    @cached_property
    def _netrc(self) -> dict[str, Login]:
        named = os.environ.get("NETRC")
        paths = [Path(named)] if named else [Path.home() / ".netrc", Path.home() / "_netrc"]
        return next((_read_netrc(path) for path in paths if os.access(path, os.R_OK) and path.is_file()), {})


def _closest(urls: Sequence[str], url: str) -> str:
    return max(urls, key=lambda given: len(os.path.commonprefix([given, url])))  # noqa: RUF071


def _read_netrc(path: Path) -> dict[str, Login]:
    parsed = netrc.netrc(os.devnull)
    try:
        # netrc would open the file itself, and so trip over a byte order mark or UTF-16.
        parsed._parse(str(path), io.StringIO(read_text(path)), False)  # type: ignore[attr-defined]
    except (netrc.NetrcParseError, ValueError):
        # The parser's own message may quote a password.
        raise InputError("not a valid netrc file", "write `machine HOST login USER password WORD`", path) from None
    return {host.lower(): (user, password or "") for host, (user, _, password) in parsed.hosts.items()}


def _swap(url: str, prefixes: dict[str, str], queries: dict[tuple[str, str], str]) -> str:
    path, mark, query = url.partition("?")
    prefix = max(filter(path.startswith, prefixes), key=len, default="")
    return prefixes.get(prefix, "") + path[len(prefix) :] + mark + queries.get((origin_of(url), query), query)


def _expand(text: str) -> str:
    if "${" not in text:
        return text
    return expand_variables(text)
