"""Reads what a relation says about erasing its children with their parent."""

from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Reference


def declared_cascade(project: Project, reference: Reference) -> bool | None:
    """Return a relation's `cascadeErasure`, if either of its ends sets that. False wins."""
    ends = ((reference.child, reference.parent, "child"), (reference.parent, reference.child, "parent"))
    declared = (
        relation.cascade_erasure
        for name, other, role in ends
        if name in project.objects
        for relation in project.objects[name].relations
        if (relation.to, relation.relation_role, relation.name) == (other, role, reference.role)
    )
    return min((expression for expression in declared if expression is not None), default=None)
