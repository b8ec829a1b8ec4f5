"""Declares `models/`: business objects, their attributes and their relations."""

from typing import Annotated, Literal

from pydantic import Field

from dwa_core.project.spec.base import Duration, Spec, Text, TypeName
from dwa_core.project.spec.naming import loose
from dwa_core.project.spec.technical_columns import PATH, ROW
from dwa_core.project.spec.types import INTEGER, VARCHAR

LoadingPattern = Literal["incremental", "full", "dayspan", "transaction", "none"]
SpanDays = Annotated[int, Field(ge=1, le=3660)]


class Attribute(Spec):
    name: Text
    """The attribute's name, which gives its column's."""
    data_type: TypeName = VARCHAR
    """Its type, written as a field's is."""
    business_key: bool = False
    """Whether it is a part of the key that identifies the object."""
    renamed_from: Text | None = None
    """Its earlier name."""
    description: str = ""
    """Its column's comment."""


class PlaceInFile(Attribute):
    """Represents a part of the key that a transaction with none is given: its file's path, or its row there."""

    filled_by: str


_PLACE_IN_FILE = (
    PlaceInFile.model_construct(
        name="SourcePath", business_key=True, description="The file that the row came from.", filled_by=PATH.name
    ),
    PlaceInFile.model_construct(
        name="SourceRow", data_type=INTEGER, business_key=True, description="Its number there.", filled_by=ROW.name
    ),
)


class Relation(Spec):
    to: Text
    """The other object."""
    name: Text | None = None
    """The role that the other object plays. A relation of an object to itself needs one."""
    relation_role: Literal["child", "parent", "many"] = "child"
    """Whether this object is the child, the parent, or one side of a many-to-many relation."""
    description: str = ""
    """A verb, such as "is placed by"."""
    cascade_erasure: bool | None = None
    """Whether erasing a parent erases its children's sensitive attributes. By default it does, unless both are of one
    object, as a manager and her staff are."""


class ModelObject(Spec):
    name: Text
    """The object's name, which gives `core.<object>` and `core.<object>_history`."""
    description: Text
    """Its table's comment."""
    renamed_from: Text | None = None
    """Its earlier name."""
    loading_pattern: LoadingPattern = "incremental"
    """What becomes of the keys that a delivery lacks."""
    object_type: Literal["Specific", "Combined"] = "Specific"
    """`Combined` lets several systems describe it."""
    subject_area: Text | None = None
    """A label to group objects by."""
    span_attribute: Text | None = None
    """For `dayspan`: the attribute with a row's day."""
    span_days: SpanDays | None = None
    """For `dayspan`: each delivery covers this many days, up to its own."""
    retain: Duration | None = None
    """Versions that ended this long before its newest delivery are dropped. `0d` keeps no history."""
    attributes: Annotated[tuple[Attribute, ...], Field(min_length=1)]
    """Its attributes. The parts of the business key keep this order. A `transaction` needs no key."""
    relations: tuple[Relation, ...] = ()
    """Its relations to other objects, or to itself."""

    @property
    def key(self) -> list[Attribute]:
        return [attribute for attribute in self.attributes if attribute.business_key]

    def with_key(self) -> "ModelObject":
        """Return the object as it is loaded: a transaction with no business key gets its path and row as one."""
        if self.key or self.loading_pattern != "transaction":
            return self
        return self.model_copy(update={"attributes": (*self.attributes, *_PLACE_IN_FILE)})

    def new_name(self, former: str) -> str | None:
        """Return the name of the attribute that is `renamedFrom` this one, if there is one."""
        return next((own.name for own in self.attributes if loose(own.renamed_from or "") == loose(former)), None)

    def attribute(self, name: str) -> Attribute | None:
        return next((attribute for attribute in self.attributes if attribute.name == name), None)
