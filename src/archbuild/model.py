"""The base of every frozen, serialisable value."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from archbuild.cuda.arch import Arch


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


ArchField = Annotated[
    Arch, PlainValidator(lambda value: Arch.parse(str(value))), PlainSerializer(str)
]
