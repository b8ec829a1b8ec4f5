"""Builds the graph of sources, groups, objects and follow-ups that the console draws."""

from dwa_core.frozen import frozen
from dwa_core.project.resolve.project import Project


@frozen
class FlowNode:
    id: str
    kind: str
    name: str
    after: list[str]


def flow_of(project: Project) -> list[FlowNode]:
    """List the graph's nodes, each with those that it comes after.

    A follow-up that depends on a source waits for its loads, and so comes after the objects that those fill.
    """
    graph, nodes = project.graph, []
    filled: dict[str, dict[str, None]] = {}
    loaders: dict[str, dict[str, None]] = {}
    for name, group in project.groups.items():
        sources = dict.fromkeys([group.source.name, *(lookup.spec.source for lookup in group.lookups)])
        nodes.append(FlowNode(f"group {name}", "group", name, [f"source {source}" for source in sources]))
        for target in group.targets:
            filled.setdefault(group.source.name, {})[f"object {target.entity.name}"] = None
            loaders.setdefault(target.entity.name, {})[f"group {name}"] = None
    nodes += [FlowNode(f"object {name}", "object", name, list(groups)) for name, groups in loaders.items()]

    def ends(name: str) -> list[str]:
        return [f"follow-up {name}"] if name in graph.nodes else list(filled.get(name, [f"source {name}"]))

    for name, upstream in graph.upstream.items():
        after = list(dict.fromkeys(end for before in upstream for end in ends(before)))
        if (mart := project.marts.get(name)) and not mart.spec.sql:
            read = [f"object {hop.entity.name}" for hop in mart.hops if hop.entity.name in loaders]
            after = list(
                dict.fromkeys([*read, *(f"follow-up {before}" for before in upstream if before in graph.nodes)])
            )
        if node := graph.nodes.get(name):
            kind = node.kind if node.kind in ("mart", "check") else "task"
            nodes.append(FlowNode(f"follow-up {name}", kind, name, after))
        else:
            nodes.append(FlowNode(f"source {name}", "source", name, after))
    return nodes
