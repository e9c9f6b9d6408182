"""The knowledge graph on the wire, in the shapes of the reference memory server."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, Field
from pydantic.alias_generators import to_camel

from context_engine.limits import MAX_LABEL_CHARS
from context_engine.memory.records import MAX_TEXT_CHARS
from transcripts.text import storable


def _tidy(text: str) -> str:
    """The text as a memory holds it, so that what was written can be named again."""
    if not (tidied := " ".join(storable(text).split())):
        raise ValueError("it is blank")
    return tidied


Name = Annotated[str, Field(max_length=MAX_LABEL_CHARS), AfterValidator(_tidy)]
Text = Annotated[str, Field(max_length=MAX_TEXT_CHARS), AfterValidator(_tidy)]


class Shape(BaseModel, alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True):
    pass


class Entity(Shape):
    name: Name = Field(description='The user is the entity "user".')
    entity_type: Text = Field(description="Such as person, place or project.")
    observations: list[Text] = Field(description="Facts about it, one to a string.")


class Relation(Shape):
    source: Name = Field(alias="from", description="An entity's name.")
    to: Name = Field(description="An entity's name.")
    relation_type: Name = Field(description="A verb in the active voice, such as works_at.")


class Entities(Shape):
    entities: list[Entity]


class Relations(Shape):
    relations: list[Relation]


class Graph(Relations, Entities):
    pass


class Addition(Shape):
    entity_name: Name
    contents: list[Text]


class Added(Shape):
    entity_name: str
    added_observations: list[str]


class Deletion(Shape):
    entity_name: Name
    observations: list[Text]


class Deleted(Shape):
    success: bool
    message: str
