"""Reads what a project says about erasing a relation's children with their parent."""

from dwa_core.project.resolve.project import Project
from dwa_core.project.resolve.resolved import Entity, Reference
from dwa_core.project.spec.naming import words

_PEOPLE = """
    agent applicant author buyer candidate child children citizen client contact customer dependent doctor donor driver
    employee guest lead manager member owner participant partner passenger patient people person player prospect rep
    resident seller staff student subscriber supplier teacher tenant user vendor visitor volunteer worker
"""


def is_named_for_people(entity: Entity) -> bool:
    """Return whether an object's name ends in a word for people, as `LoyaltyMember` does and `MemberVisit` does not."""
    return any({last, last.removesuffix("s")} & set(_PEOPLE.split()) for last in words(entity.name)[-1:])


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
