"""Keeps passwords out of messages, and reads URLs whose passwords were typed as they are."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote, unquote

from framewire.core.errors import InputError

HIDDEN = "***"
# A name that no one would take for a user's, or for a piece of a password.
_SURE_HOST = r"(?:\[[\da-fA-F:.]+\]|localhost|[\w-]+(?:\.[\w-]+)+)(?::\d+)?"
_URL = re.compile(
    rf"(?P<scheme>[a-zA-Z][a-zA-Z\d+.-]*)://(?:(?!{_SURE_HOST}(?:[/?]|$))(?P<user>[^/:]*)"
    rf"(?::(?P<password>.*?(?=@{_SURE_HOST}/)|.*))?@)?"
    r"(?P<host>\[[\da-fA-F:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?(?P<path>/[^?]*)?(?:\?(?P<query>.*))?",
    re.DOTALL,
)
# In running text it is better to hide too much: up to the last @ before another URL or the line's end.
_SECRETS = (
    re.compile(rf"(?P<before>://)((?!{_SURE_HOST}[/?\s])[^\s/:]*:(?:(?!\s\S*://).)*|\S+)(?=@)"),
    re.compile(r"(?P<before>://[^\s?]*\?)([^\s'\"]+)"),
    re.compile(r"(?i)(?P<before>(?:pwd?|pass|passw(?:or)?d|passphrase|secret|token|key)=)([^\s'\"]+)"),
)
_from_environment: dict[str, str] = {}  # each value, and the `${NAME}` that messages show in its place


class Url(NamedTuple):
    """`user` and `password` are decoded; `path` and `query` are as written. A missing part is empty."""

    scheme: str
    user: str
    password: str
    host: str
    port: int | None
    path: str
    query: str

    @property
    def address(self) -> str:
        """Without the login and the query."""
        return f"{self.scheme}://{self.host}{f':{self.port}' if self.port else ''}{self.path}"

    @property
    def full(self) -> str:
        """For FFmpeg and other strict readers: with the login percent-encoded, and the query."""
        login = quote(self.user, "") + f":{quote(self.password, '')}" * bool(self.password)
        url = self.address.replace("://", f"://{login}@" if login else "://", 1)
        return (url + (self.query and f"?{self.query}")).replace(" ", "%20").replace("#", "%23")

    def __repr__(self) -> str:
        return without_passwords(self.address)


def split_url(text: str, *, decode: bool = True) -> Url:
    """The login may be raw or percent-encoded; without `decode` it is taken as raw. Raises InputError."""
    if not (found := _URL.fullmatch(text.strip())) or int(found["port"] or 0) > 65535:
        raise InputError(
            "This URL has no valid host and port. Write it as scheme://user:password@host:port/path."
        )
    scheme, user, password, host, port, path, query = found.groups("")
    if decode:
        user, password = _decoded(user), _decoded(password)
    return Url(scheme.lower(), user, password, host, int(port) if port else None, path, query)


def _decoded(text: str) -> str:
    decoded = unquote(text)
    return (
        text
        if re.search(r"%(?![\da-fA-F]{2})", text) or not decoded.isprintable() or "\ufffd" in decoded
        else decoded
    )


def expand(text: str) -> str:
    """Puts in the value of each `${NAME}`, which is a secret from then on. Raises InputError."""

    def value_of(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:]
        if (value := os.environ.get(found[2])) is None:
            raise InputError(
                f"The environment variable {found[2]} is not set. Set it, or write ${found[0]} for that text."
            )
        # A value of a few characters would be found all over a message, so it is known by its quotes.
        for form in ("{}",) if len(value) > 3 else ("'{}'", '"{}"', "`{}`") if value else ():
            for spelling in (value, repr(value)[1:-1]):
                _from_environment[form.format(spelling)] = form.format(found[0])
        return value

    return re.sub(r"\$(\$)?\{([A-Za-z_][A-Za-z\d_]*)\}", value_of, text)


def without_passwords(text: str, sources: Iterable[str] = ()) -> str:
    """Hides URLs' logins and queries, what follows `password=` and the like, and values from `expand`.

    The secrets that `sources` hold are also hidden where the text quotes them alone.
    """
    found = {secret for source in sources for form in _SECRETS for _, secret in form.findall(source)}
    found |= {secret.partition(":")[2] for secret in found}
    known = {spelling: HIDDEN for secret in found if secret for spelling in (secret, unquote(secret))}
    if known := known | _from_environment:
        longest_first = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        text = re.sub(longest_first, lambda secret: known[secret[0]], text)
    for form in _SECRETS:
        text = form.sub(rf"\g<before>{HIDDEN}", text)
    return text
