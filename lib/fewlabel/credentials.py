"""Secrets in URIs. They are taken out as soon as a URI is given, so nothing that is shown or stored can hold them."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

_URI = re.compile(
    r"""(?P<scheme>[a-z][a-z0-9+.-]+://?)
    (?:(?P<user_info>
        # A colon starts a password, unless it starts a port, which no bucket has.
        (?:(?<=s3://)|(?<=s3[an]://)|(?<=gs://)|(?![^/:]*:\d*(?:/|$)))
        # The password may hold slashes, as Amazon's do, and ends at the last @ before the host.
        [^/:?\[]*:[^@]*(?:@[^/@]*)*?(?=@[^/@]*(?:/|$))
        # Without a password it is a token, except where it names a user or a container.
        |(?<!hdfs://)(?<!viewfs://)(?<!abfs://)(?<!abfss://)(?<=://)[^/?]+
    )@)?
    (?P<place>.*?)
    (?:\?(?P<query>[a-z_][\w.-]*=.*))?  # Any other question mark is a glob's.
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_URI_IN_TEXT = re.compile(r"""\b[a-z][a-z0-9+.-]{1,30}:/\S*[^\s'".,:;)]""", re.IGNORECASE)


@dataclass(frozen=True)
class Confidential:
    """What reaches tasks by the engine's own channel alone. Files in scratch hold its `name` in its place."""

    name: str


@dataclass(frozen=True)
class Login(Confidential):
    """What a URI held besides its place. Its name is that place."""

    user: str = field(repr=False)
    password: str = field(repr=False)
    query: str = field(repr=False)

    def put_into(self, scheme: str, authority: str) -> str:
        """The URI of a file system's root, for the library that opens it and for no other use."""
        user_info = ":".join(quote(part, safe="") for part in (self.user, self.password) if part)
        return f"{scheme}://{user_info}{'@' * bool(user_info)}{authority}/{'?' * bool(self.query)}{self.query}"


def split_login(text: str) -> tuple[str, Login | None]:
    """A URI without its secrets, and those.

    >>> place, login = split_login("s3://KEY:SE/CRET@bucket/part-?.csv?region=eu-west-3")
    >>> place, login.password, login.query
    ('s3://bucket/part-?.csv', 'SE/CRET', 'region=eu-west-3')
    """
    found = _URI.fullmatch(text)
    if not found or not (found["user_info"] or found["query"]) or found["scheme"].startswith("file:"):
        return text, None
    place = found["scheme"] + found["place"]
    user, _, password = (found["user_info"] or "").partition(":")
    return place, Login(place, unquote(user), unquote(password), found["query"] or "")


def without_secrets(text: str) -> str:
    """For text that may quote a URI as it was typed.

    >>> without_secrets("Cannot parse 's3://KEY:SECRET@bucket/t.csv?token=SECRET'.")
    "Cannot parse 's3://bucket/t.csv'."
    """
    return _URI_IN_TEXT.sub(lambda uri: split_login(uri[0])[0], text)
