"""Sample files, and `dwa infer` on them."""

import json

import yaml


def infer(site, *files):
    result = site.command("infer", "--json", *map(str, files))
    assert result.exit_code == 0, result.output
    return json.loads(result.output)


def sample(tmp_path, name, content):
    (path := tmp_path / "samples" / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def declared(site, name):
    return yaml.safe_load((site.folder / name).read_text())
