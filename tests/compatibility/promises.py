"""What `proto/` and the spec's schema promise to programs, as facts about places.

A fact must stay. One that starts with `!` is a demand, which may go but must not be added.
"""

import json
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet

LIMITS = ["pattern", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength"]


def of_protos(folder):
    with tempfile.NamedTemporaryFile() as out:
        files = sorted(str(file.relative_to(folder)) for file in folder.rglob("*.proto"))
        subprocess.run(
            ["protoc", f"--descriptor_set_out={out.name}", *files], cwd=folder, check=True
        )
        descriptors = FileDescriptorSet.FromString(Path(out.name).read_bytes())
    facts = defaultdict(set)

    def add_types(scope, messages, enums):
        for enum in enums:
            facts[f"{scope}.{enum.name}"] |= {f"{v.number} {v.name}" for v in enum.value}
        for message in messages:
            place = f"{scope}.{message.name}"
            facts[place] |= {describe(message, field) for field in message.field}
            add_types(place, message.nested_type, message.enum_type)

    for file in descriptors.file:
        add_types(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for call in service.method:
                sides = [
                    (call.client_streaming, call.input_type),
                    (call.server_streaming, call.output_type),
                ]
                takes, gives = ("stream " * streams + name[1:] for streams, name in sides)
                facts[f"{file.package}.{service.name}"].add(f"{call.name}({takes}) {gives}")
    return facts


def describe(message, field):
    kind = field.type_name[1:] or Field.Type.Name(field.type).removeprefix("TYPE_").lower()
    many = "repeated " * (field.label == Field.LABEL_REPEATED)
    group = (
        f" in {message.oneof_decl[field.oneof_index].name}" if field.HasField("oneof_index") else ""
    )
    return f"{field.number} {many}{kind} {field.name}{group}"


def of_schema(root):
    facts = defaultdict(set)

    def add(place, schema, within):
        if schema is True:
            facts[place].add("anything")
        if not isinstance(schema, dict):
            return
        if (ref := schema.get("$ref")) and ref not in within:
            add(place, root["definitions"][ref.rpartition("/")[2]], [*within, ref])
        for choice in [
            *schema.get("anyOf", []),
            *schema.get("oneOf", []),
            *schema.get("allOf", []),
        ]:
            add(place, choice, within)
        properties = schema.get("properties", {})
        if tag := properties.get("type", {}).get("const"):
            place = f"{place}[{tag}]"
        values = [schema["const"]] if "const" in schema else schema.get("enum", [])
        kinds = [] if values else schema.get("type", [])
        facts[place] |= {*map(json.dumps, values), *([kinds] if isinstance(kinds, str) else kinds)}
        facts[place] |= {f"!has {name}" for name in schema.get("required", [])}
        facts[place] |= {f"!{limit} {schema[limit]}" for limit in LIMITS if limit in schema}
        for name, inner in properties.items():
            add(f"{place}.{name}", inner, within)
        add(f"{place}.*", schema.get("additionalProperties"), within)
        add(f"{place}[]", schema.get("items"), within)

    add("pipeline", root, [])
    return facts


def broken(promised, now):
    for place, facts in promised.items():
        if place not in now:
            yield f"{place} is gone"
            continue
        yield from (f"{place} has lost {f}" for f in sorted(facts - now[place]) if f[0] != "!")
        yield from (
            f"{place} now demands {f[1:]}" for f in sorted(now[place] - facts) if f[0] == "!"
        )


def read(file):
    lines = (line.split("\t") for line in file.read_text().splitlines())
    return {place: set(facts) for place, *facts in lines}


def write(file, facts):
    file.write_text(
        "".join("\t".join([place, *sorted(facts[place])]) + "\n" for place in sorted(facts))
    )
