"""Any text in a database whose encoding, such as LATIN1, lacks some characters.

Such a character is stored as `&U+03B1;`, and comes back as itself. The form is one that no other
program writes, because 0.1.0 stored text as it was: a web page in a message must stay unchanged.
"""

import codecs
import json
import re
from typing import Any

from psycopg import Connection
from psycopg.adapt import Loader
from psycopg.types.string import StrDumperUnknown

_WHOLE_ENCODINGS = ("UTF8", "SQL_ASCII")  # the second stores any bytes, so it can hold UTF-8
_ESCAPE = re.compile(r"&U\+((?:10|[0-9A-F])?[0-9A-F]{4});")


def _escape(characters: str) -> str:
    return "".join(f"&U+{ord(each):04X};" for each in characters)


def _escape_unencodable(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return _escape(error.object[error.start : error.end]), error.end


codecs.register_error("evodb", _escape_unencodable)


def _needs_escapes(connection: Connection[Any]) -> bool:
    return connection.info.parameter_status("server_encoding") not in _WHOLE_ENCODINGS


def encoded(text: str, connection: Connection[Any]) -> bytes:
    if _needs_escapes(connection):
        text = text.replace("&U+", _escape("&") + "U+")
    return text.encode(connection.info.encoding, "evodb")


def unescaped(text: str, connection: Connection[Any]) -> str:
    if not _needs_escapes(connection):
        return text
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), text)


def use_server_encoding(connection: Connection[Any]) -> None:
    """Call this on a connection that speaks UTF-8."""
    if not _needs_escapes(connection):
        return
    connection.execute(
        "select set_config('client_encoding', current_setting('server_encoding'), false)"
    )
    connection.adapters.register_dumper(str, _ParameterDumper)
    for kind in ("text", "varchar"):
        connection.adapters.register_loader(kind, _TextLoader)
    for kind in ("json", "jsonb"):
        connection.adapters.register_loader(kind, _JsonLoader)


class _ParameterDumper(StrDumperUnknown):
    connection: Any

    def dump(self, obj: str) -> bytes:
        return encoded(obj, self.connection)


class _TextLoader(Loader):
    connection: Any

    def load(self, data: Any) -> Any:
        return unescaped(bytes(data).decode(self.connection.info.encoding), self.connection)


class _JsonLoader(_TextLoader):
    def load(self, data: Any) -> Any:
        return json.loads(super().load(data))
