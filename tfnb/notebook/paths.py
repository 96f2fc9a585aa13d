"""File names that code puts together from pieces."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Callable, Sequence

from tfnb.notebook.editor import Editor
from tfnb.notebook.rewrite import CannotPatch
from tfnb.notebook.routes import Usage, is_display
from tfnb.notebook.source import Site
from tfnb.notebook.values import Call, Derived, Value

_JOINERS = ("os.path.join", "pathlib.Path", "str")
_SHELL_WORD = re.compile(r"""(?<=[\s'"=])(?:\{(?P<braced>\w+)\}|\$(?P<plain>\w+)|[\w./-]+)(?=[\s'"]|$)""")
Resolver = Callable[[Value], str | None]


def _last_piece(value: Value) -> Value | None:
    if isinstance(value, Derived) and value.operator in ("Add", "Div", "format") and value.inputs:
        return value.inputs[-1]
    if isinstance(value, Call) and value.name in _JOINERS and value.positional:
        return value.positional[-1].value
    return None


def _template(value: Value) -> Value | None:
    """The pattern of `"...".format(...)` or `"..." % ...`."""
    if isinstance(value, Call) and value.method == "format":
        return value.receiver
    return value.inputs[0] if isinstance(value, Derived) and value.operator == "Mod" else None


def known_tail(value: Value) -> str:
    """The text with which the name is known to end: empty if it ends in something unknown."""
    if value.string is not None:
        return value.string
    if piece := _last_piece(value):
        return known_tail(piece)
    pattern = _template(value)
    if pattern is None or pattern.string is None:
        return ""
    text = pattern.string
    return text.rpartition("}")[2] if isinstance(value, Call) else text.rpartition("%")[2].lstrip("0123456789.")[1:]


def same_path(first: Value, second: Value, resolve: Resolver) -> bool:
    names = resolve(first), resolve(second)
    if names[0] and names[1]:
        return posixpath.normpath(names[0]) == posixpath.normpath(names[1]) or _fills(names[0], names[1])
    return first.digest == second.digest or _outline(first) == _outline(second) is not None


def _fills(name: str, pattern: str) -> bool:
    """Whether `name` is a checkpoint's `{epoch}` pattern, filled in."""
    head, brace, rest = pattern.partition("{")
    return bool(brace and head) and name.startswith(head) and name.endswith(rest.rpartition("}")[2])


def _outline(value: Value) -> tuple[str | None, ...] | None:
    """The fixed pieces of a pattern, an f-string or a sum, so that `f"fold{i}"` matches `f"fold{best}"`."""
    if pattern := _template(value):
        return (pattern.string,) if pattern.string else None
    if not (isinstance(value, Derived) and value.operator in ("format", "Add")):
        return None
    pieces = tuple(piece.string for piece in value.inputs)
    return pieces if any(pieces) else None


def change_ending(
    editor: Editor, same: Sequence[Usage], group: Sequence[Usage], ending: str, old: tuple[str, ...], resolve: Resolver
) -> None:
    """Makes one file's name end in `ending` at each of its usages. `group` is all that is being renamed."""

    def is_harmless(consumer: Value) -> bool:
        names_file = any(_names_it(consumer, usage.value) for usage in same)
        return names_file or is_display(consumer) or getattr(consumer, "name", "") == "os.path.dirname"

    group = list(map(_of_pattern, group))
    places = [(usage, editor.place_for(usage, group, is_harmless)) for usage in map(_of_pattern, same)]
    strings = [_final_string(site, editor) for usage, site in places]
    # The old ending goes only if it can go everywhere: the names have to stay equal.
    cuts = all(strings)
    for (usage, site), string in zip(places, strings, strict=True):
        tail = resolve(usage.value) or known_tail(usage.value)
        cut = next((suffix for suffix in old if tail.endswith(suffix)), "") if cuts or tail.endswith("/") else ""
        if string is not None:
            _edit_string(editor, string, cut, ending)
        elif cut:
            editor.wrap(site, "str(", f').rstrip("/") + "{ending}"')
        elif usage.value.string is not None and isinstance(
            site.node, ast.Name | ast.Attribute | ast.Subscript | ast.BinOp | ast.Call
        ):
            is_operand = site.parent is not None and isinstance(site.parent.node, ast.Attribute)
            editor.wrap(site, "(" * is_operand, f' + "{ending}"' + ")" * is_operand)
        else:
            editor.wrap(site, "str(", f') + "{ending}"')
    name = resolve(same[0].value) or ""
    cut = next((suffix for suffix in old if name.endswith(suffix) and (cuts or suffix == "/")), "")
    _change_in_commands(editor, name, cut, ending, [site for _, site in places], resolve)


def _words(command: Value) -> list[re.Match[str]]:
    """The arguments of a shell line that may be the file: not those of `mkdir`."""
    if not (isinstance(command, Derived) and command.operator == "magic") or "mkdir" in command.detail[0]:
        return []
    return list(_SHELL_WORD.finditer(command.detail[0])) if "\n" not in command.detail[0] else []


def _names_it(command: Value, path: Value) -> bool:
    """Whether a shell line takes this variable as a whole argument, and not as a piece of one."""
    variables = [word["braced"] or word["plain"] for word in _words(command)]
    given = [value for value in command.inputs if value is path]
    return bool(given) and len(command.inputs) == sum(map(bool, variables))


def _change_in_commands(
    editor: Editor, name: str, cut: str, ending: str, edited: list[Site], resolve: Resolver
) -> None:
    """Shell lines follow the file to its new name."""
    program = editor.program
    for command in (value for value in program.derived("magic") if program.notebook.is_current(value.site.source)):
        variables = dict(zip(command.detail[2], command.inputs, strict=True))
        for word in _words(command):
            value = variables.get(word["braced"] or word["plain"])
            source, end = command.site.source, command.site.start + word.end()
            if value is None and name and posixpath.normpath(word[0]) == posixpath.normpath(name):
                editor.splice(source, end - len(cut) * word[0].endswith(cut), end, ending)
            elif value is not None and value.site not in edited and name and resolve(value) == name:
                if cut:
                    raise CannotPatch
                # Always in braces: IPython reads `$name.keras` as an attribute.
                editor.splice(source, end - len(word[0]), end, f"{{{word['braced'] or word['plain']}}}{ending}")


def _of_pattern(usage: Usage) -> Usage:
    """`pattern.format(...)` ends as its pattern does, and a checkpoint callback may be given that same pattern."""
    filled = usage.value
    if not (isinstance(filled, Call) and filled.method == "format" and filled.site == usage.site):
        return usage
    return Usage(filled, filled.receiver, filled.subject) if filled.receiver and known_tail(filled) else usage


def _final_string(site: Site, editor: Editor) -> Site | None:
    """The string literal in which the expression at `site` ends."""
    node = site.node
    while not isinstance(node, ast.Constant | ast.JoinedStr):
        if isinstance(node, ast.BinOp):
            node = node.left if isinstance(node.op, ast.Mod) else node.right
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "format":
            node = node.func.value
        elif (
            isinstance(node, ast.Call) and node.args and any(_joins(v) for v in editor.program.values_at(site.at(node)))
        ):
            node = node.args[-1]
        else:
            return None
    return site.at(node) if site.at(node).text[-1] in "'\"" else None


def _joins(value: Value) -> bool:
    return isinstance(value, Call) and value.name in _JOINERS


def _edit_string(editor: Editor, string: Site, cut: str, ending: str) -> None:
    text = string.text
    quote = 3 if text.endswith(text[-1] * 3) and len(text) > 5 else 1
    if not text[:-quote].endswith(cut):
        raise CannotPatch
    editor.splice(string.source, string.end - quote - len(cut), string.end - quote, ending)
