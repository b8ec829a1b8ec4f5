"""Reads the Terraform and Bicep templates."""

import json
import re

from tests.harness import ROOT

INFRA = ROOT / "infra"


def shared(name):
    """A definition that both templates load, as it applies to the environment prod."""
    return json.loads((INFRA / "shared" / f"{name}.json").read_text(encoding="utf-8").replace("ENV", "prod"))


def source(pattern):
    """The text of a template without its comments, and with one space wherever the formatter aligns."""
    text = "\n".join(path.read_text(encoding="utf-8") for path in sorted(INFRA.glob(pattern)))
    return re.sub(r"(?<=\S) +", " ", re.sub(r"^ *(#|//).*\n", "", text, flags=re.MULTILINE))


BICEP = source("bicep/*.bicep")


def entries(template, name):
    """The keys and unevaluated values of the map that a template assigns to a name."""
    (body,) = re.findall(rf"^ *(?:var )?{name} = \{{\n(.*?)^ *\}}", template, flags=re.MULTILINE | re.DOTALL)
    return dict(re.findall(r"^ *(\w+)(?::| =) (.*)$", body, flags=re.MULTILINE))


def bicep_settings():
    return entries(BICEP, "ownSettings"), entries(BICEP, "lakeSettings")
