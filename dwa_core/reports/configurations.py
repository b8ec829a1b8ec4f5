"""Lists the value that each setting of a configuration has for a mart, and where it was set."""

from dwa_core.errors import UnknownNameError
from dwa_core.frozen import frozen
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.configurations import FIELDS
from dwa_core.project.spec.problems import suggestion


@frozen
class EffectiveSetting:
    mart: str
    configuration: str
    field: str
    value: str
    level: str
    place: str | None


def effective_settings(project: Project, name: str | None = None) -> list[EffectiveSetting]:
    if name and name not in project.marts:
        raise UnknownNameError(f'There is no mart "{name}". {suggestion(name, project.marts)}')
    found = []
    for mart in [project.marts[name]] if name else project.marts.values():
        other_kind = "dimAttribute" if mart.spec.is_fact else "factAttribute"
        for configuration in mart.configurations:
            for field, key in FIELDS.items():
                own = configuration.settings.get(key)
                if key == "columnName":
                    value = project.settings.naming.column(configuration.spec.column_name or configuration.spec.name)
                elif own and key != other_kind:
                    value = own.value
                else:
                    continue
                level, place = (own.level, own.place) if own else ("built in", None)
                found.append(
                    EffectiveSetting(
                        mart.name, configuration.spec.name, field, value, level, str(place) if place else None
                    )
                )
    return found
