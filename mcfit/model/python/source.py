"""A Python model's code: its file and all that it imports from beside it, read once and run from memory."""

import ast
import builtins
import inspect
import sys
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import redirect_stdout
from functools import lru_cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from mcfit.errors import InputError, suggestion
from mcfit.files.reading import read_bytes

_PACKAGE_NUMBERS = count()


class Neighbour(NamedTuple):
    module: str  # as it is imported, such as "lib.units"
    path: str
    text: bytes  # empty for a package that has no __init__.py


class SourceCode(NamedTuple):
    """The text of a model's files, which can travel to a machine that has none of them."""

    path: str
    text: bytes
    neighbours: tuple[Neighbour, ...] = ()
    functions: tuple[tuple[str, Any], ...] = ()  # in place of a text, those that the caller holds in memory

    @property
    def files(self) -> dict[str, bytes]:
        return {self.path: self.text} | {each.path: each.text for each in self.neighbours if each.text}

    def checksum(self, start: int = 0) -> int:
        return zlib.crc32(b"".join(self.files.values()), start)

    def function(self, name: str) -> Callable[..., Any]:
        members = dict(self.functions) or vars(module_of(self))
        if not callable(members.get(name)):
            functions = [key for key, member in members.items() if isinstance(member, FunctionType)]
            raise InputError(f'{self.path} has no function "{name}".{suggestion(name, functions)}')
        return members[name]

    def arguments(self, name: str, known: Collection[str], place: str) -> tuple[list[str], list[str]]:
        """Return the names to call a function with, by position and by keyword. Defaults yield to `known`."""
        try:
            parameters = list(inspect.signature(self.function(name)).parameters.values())
        except ValueError:
            parameters = []
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if self.functions and (not named or any(each.kind == each.VAR_POSITIONAL for each in parameters)):
            raise InputError(
                f"{place}: the function's arguments must name its columns and parameters. Wrap it, as in "
                f"lambda x, a, b: {name}(x, a, b)."
            )
        if not named:
            raise InputError(f"{place}: give {name} its arguments, as in {name}(x, a, b).")
        needed = [each for each in named if each.default is each.empty or each.name in known]
        positional = [
            each.name for each in needed if each.default is each.empty and each.kind != each.KEYWORD_ONLY
        ]
        return positional, [each.name for each in needed if each.name not in positional]

    def failure(self, error: BaseException) -> str:
        """Describe an exception by the innermost of the user's own lines that it passed through."""
        import traceback

        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        problem = f"{type(error).__name__}: {error}"
        for path, line in reversed(places):
            lines = self.files.get(path, b"").decode(errors="replace").splitlines()
            if line and line <= len(lines):
                return f"{path}, line {line}: {problem}\n  {lines[line - 1].strip()}"
        return f"the model's function: {problem}" if self.functions else f"{self.path}: {problem}"


def read_source(path: Path, place: str) -> SourceCode:
    text = read_bytes(str(path), place)
    found: dict[str, Neighbour] = {}
    wanted = list(_imports(text, package=""))
    while wanted:
        module = wanted.pop()
        if module not in found and (file := _file_beside(path.parent, module)):
            found[module] = Neighbour(
                module, str(file), read_bytes(str(file), place) if file.exists() else b""
            )
            package = module if _is_package(file) else module.rpartition(".")[0]
            wanted += _imports(found[module].text, package)
    return SourceCode(str(path), text, tuple(sorted(found.values())))


def _imports(text: bytes, package: str) -> Iterator[str]:
    """List every name that may be a module which the text imports, in a function too, with its parents."""
    try:
        statements = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):  # reported, with its line, when the file is run
        return
    for statement in statements:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            continue
        stem: list[str] = []
        if isinstance(statement, ast.ImportFrom):
            stem = package.split(".")[: 1 - statement.level or None] if statement.level else []
            stem += statement.module.split(".") if statement.module else []
        for alias in statement.names:
            parts = stem + alias.name.split(".")
            yield from (".".join(parts[:end]) for end in range(1, len(parts) + 1))


def _is_package(file: str | Path) -> bool:
    return Path(file).name == "__init__.py"


def _file_beside(folder: Path, module: str) -> Path | None:
    """Return the file of a module in the folder, unless an installed one has its name."""
    parts = module.split(".")
    stem = folder.joinpath(*parts)
    files = [file for file in (stem / "__init__.py", Path(f"{stem}.py")) if file.is_file()]
    if not (parts[0] and (files or stem.is_dir())) or _is_installed(parts[0], folder):
        return None
    return files[0] if files else stem / "__init__.py"


def _is_installed(name: str, folder: Path) -> bool:
    spec = None if name == "__main__" else find_spec(name)
    if spec is None:
        return False
    locations = spec.submodule_search_locations or [spec.origin or ""]
    return not (spec.has_location or spec.submodule_search_locations) or all(
        Path(location).resolve().parent != folder.resolve() for location in locations
    )


class _Importer:
    """Serves a model's neighbours from memory, as a package of its own.

    So two models may each have a helper.py, and an edit between two fits in a notebook takes effect.
    """

    def __init__(self, source: SourceCode) -> None:
        self.package = f"mcfit_model_{next(_PACKAGE_NUMBERS)}"
        self._modules = {f"{self.package}.{each.module}": each for each in source.neighbours}
        self._modules[self.package] = Neighbour("", source.path, source.text)

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in self._modules:
            return None
        path = self._modules[name].path
        spec = ModuleSpec(name, self, origin=path)  # type: ignore[arg-type]
        spec.has_location = True
        if name == self.package or _is_package(path):
            spec.submodule_search_locations = [str(Path(path).parent)]
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Leave it to Python."""

    def exec_module(self, module: ModuleType) -> None:
        _, path, text = self._modules[module.__name__]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(text, path, "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> ModuleType:
        top = f"{self.package}.{name.partition('.')[0]}"
        if level or top not in self._modules:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{self.package}.{name}", fromlist=fromlist)
        return module if fromlist else sys.modules[top]


@lru_cache(maxsize=16)
def module_of(source: SourceCode) -> ModuleType:
    importer = _Importer(source)
    sys.meta_path.insert(0, importer)
    if (folder := str(Path(source.path).absolute().parent)) not in sys.path:
        sys.path.append(folder)  # for what no import statement shows, and for compiled modules
    try:
        with redirect_stdout(sys.stderr):
            return __import__(importer.package)
    except (Exception, SystemExit) as error:
        raise InputError(source.failure(error)) from error
