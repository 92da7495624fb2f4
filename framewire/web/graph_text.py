"""Changes values in a graph's YAML, and leaves its comments and its other lines as they were written.

ruamel.yaml respaces every line, and loses the comments that follow a removed value. So it gets the text
without comments, and only the lines that it really changed are taken from it.
"""

import io
import json
import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from framewire.core.errors import InputError

_CODE = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|.)*?(?=\s+#|^#|$)""")  # a line up to its comment
_SPACING = re.compile(r"(?<=[:,{\[]) +| +(?=[}\]]|$)")


class GraphText:
    def __init__(self, content: bytes):
        self._encoding = json.detect_encoding(content)
        text = content.decode(self._encoding)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._lines = re.split(r"\r\n?|\n", text.rstrip("\r\n"))
        codes = (found[0] if (found := _CODE.match(line)) else line for line in self._lines)
        self._code = {number: code for number, code in enumerate(codes) if code.strip()}
        indent = next(filter(None, (len(code) - len(code.lstrip()) for code in self._code.values())), 2)
        self._yaml = YAML()
        self._yaml.preserve_quotes, self._yaml.width = True, 1_000_000
        self._yaml.indent(mapping=indent, sequence=indent + 2, offset=indent)
        self._document = self._yaml.load("\n".join([*self._code.values(), ""]))
        if not isinstance(self._document, dict):
            raise ValueError("not a mapping")

    def get(self, *path: str) -> Any:
        """None if it is not there."""
        node = self._document
        for name in path:
            node = node.get(_key(node, name)) if isinstance(node, dict) else None
        return node

    def set(self, path: Sequence[str], value: Any) -> None:
        """None removes the value."""
        if value is None and not any(str(key) == path[-1] for key in self.get(*path[:-1]) or ()):
            return
        node = self._document
        for name in path[:-1]:
            key = _key(node, name)
            child = node.get(key)
            if not isinstance(child, CommentedMap | None):
                raise InputError(f"In the graph's file, `{name}` should be a mapping. Correct it there.")
            if not child or child.anchor.value or child.merge:  # what is shared must not change elsewhere
                node[key] = _copy(child or {})
            node = node[key]
        if value is None:
            del node[_key(node, path[-1])]
        else:
            node[_key(node, path[-1])] = _copy(value)

    def content(self) -> bytes:
        dumped = io.StringIO()
        self._yaml.dump(self._document, dumped)
        numbers, new = list(self._code), dumped.getvalue().rstrip("\n").split("\n")
        before, after = ([_SPACING.sub("", line) for line in lines] for lines in (self._code.values(), new))
        lines, done = [], 0
        for change, a, b, c, d in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
            for number, line in zip_longest(numbers[a:b], new[c:d]):
                if number is not None:
                    lines += self._lines[done:number]
                    code, done = self._code[number], number + 1
                    comment = self._lines[number][len(code) :]
                    line = (code if change == "equal" else line or "") + comment
                lines += [line] if line else []
        return self._newline.join([*lines, *self._lines[done:], ""]).encode(self._encoding)


def _key(node: dict[Any, Any], name: str) -> Any:
    return next((key for key in node if str(key) == name), name)  # a graph's keys are text, even `1`


def _copy(value: Any) -> Any:
    """With no anchors, and each list on one line."""
    copy: Any = value
    if isinstance(value, dict):
        copy = CommentedMap((key, _copy(item)) for key, item in value.items())
    elif isinstance(value, list | tuple):
        copy = CommentedSeq(map(_copy, value))
    if isinstance(value, list | tuple) or (isinstance(value, CommentedMap) and value.fa.flow_style()):
        copy.fa.set_flow_style()
    return copy
