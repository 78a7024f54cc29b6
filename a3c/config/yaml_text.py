"""YAML as people save it."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml

from a3c.errors import InputError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                continue
            if key.value in lines:
                problem = f"duplicate key {key.value!r}, first set on line {lines[key.value]}"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines[key.value] = key.start_mark.line + 1
        return super().construct_mapping(node, deep)

    def construct_decimal(self, node: yaml.ScalarNode) -> int:
        """YAML 1.1 would read `010` as eight."""
        if re.fullmatch(r"[-+]?0[0-9]+", node.value):
            return int(node.value)
        return self.construct_yaml_int(node)


class _Dumper(yaml.SafeDumper):
    pass


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_decimal)
# Dates stay text until the key that they belong to reads them.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)
for _side in (_Loader, _Dumper):
    # YAML 1.1 would read `1e-4` and `None` as text.
    _side.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d[\d_]*\.?\d*|\.\d+)[eE][-+]?\d+$"), list("-+.0123456789")
    )
    _side.add_implicit_resolver("tag:yaml.org,2002:null", re.compile("None$"), ["N"])


def parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
        raise InputError(f"{source}, line {line}: {error.problem}{context}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a file; an empty file is an empty mapping."""
    try:
        raw = path.read_bytes()
        text = raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as UTF-8") from None
    # Editors leave tabs at line ends, and web pages no-break spaces in indents and after keys. YAML refuses both.
    text = re.sub(r"(?m)^[ \xa0]*([\w.]+:\xa0)?", lambda start: start[0].replace("\xa0", " "), text)
    values = parse_yaml(re.sub(r"[ \t]+(?=\r|\n|\Z)", "", text), str(path))
    if values is None:
        return {}
    if not isinstance(values, dict):
        raise InputError(f"{path}: expected lines of `key: value`")
    return values


def dump_yaml(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)
