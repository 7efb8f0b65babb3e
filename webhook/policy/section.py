"""What every mapping of a policy has in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.alias_generators import to_camel


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = cls.keys()
        return {key: value for key, value in data.items() if value is not None or key not in known}

    @classmethod
    def keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def file_schema(cls) -> dict[str, Any]:
        """The JSON Schema of a file whose top level is this section."""
        schema = cls.model_json_schema()
        schema["patternProperties"] = {"^x-": {"description": "Ignored: a place for YAML anchors."}}
        # The loader takes null for absent everywhere, and so must an editor.
        for section in (schema, *schema["$defs"].values()):
            for key, shape in section.get("properties", {}).items():
                if key not in section.get("required", ()) and {"type": "null"} not in shape.get("anyOf", ()):
                    notes = {name: shape.pop(name) for name in ("description", "default", "title") if name in shape}
                    section["properties"][key] = {"anyOf": [shape, {"type": "null"}], **notes}
        return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
