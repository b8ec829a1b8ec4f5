"""Lists the configurations that are in effect, as the console shows them."""

from dwa_core.frozen import frozen
from dwa_core.project.resolve.project import Project
from dwa_core.project.spec.configurations import Configurations, Overrides
from dwa_core.project.spec.problems import Declared, Place, Problems


@frozen
class TechnicalColumn:
    configuration: str
    column: str
    data_type: str
    default: str | None
    mode: str
    levels: list[str]
    """Where its settings come from."""


def built_in() -> dict[str, dict[str, str]]:
    """Return the configurations of a project that sets none."""
    nothing = Configurations(Declared((), Place("")), Declared(Overrides(), Place("")), Problems())
    return {
        configuration.spec.name: {key: setting.value for key, setting in configuration.settings.items()}
        for configuration in nothing.of(None, None, Declared({}, Place("")))
    }


def technical_columns(project: Project) -> dict[str, list[TechnicalColumn]]:
    """Return the technical columns of each mart, by the mart's name."""
    return {
        name: [
            TechnicalColumn(
                own.configuration,
                own.column.name,
                str(own.column.type),
                own.default,
                own.mode,
                list(dict.fromkeys(setting.level for setting in effective.settings.values())),
            )
            for own in mart.technical
            for effective in mart.configurations
            if effective.spec.name == own.configuration
        ]
        for name, mart in project.marts.items()
    }
