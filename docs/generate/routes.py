"""The tables of API routes and of the objects in their bodies and replies, from the OpenAPI document."""

from typing import Any

from pydantic import TypeAdapter

from docs.generate.markdown import code_list, table
from loops.cycle.settle.receipt_types import AnyReceipt
from looptower.api import api

Json = dict[str, Any]

# Every list takes these, so the page explains them once.
PAGING = ("limit", "offset")
# Schemas whose names in the code say too little to a caller.
OBJECT_NAMES = {"ReportOut": "Preflight", "ItemOut": "InboxItem", "InvitationOut": "Link", "SwitchOut": "PauseState"}


def route_tables() -> str:
    """Returns a heading and a table for each tag."""
    document = api.get_openapi_schema()
    schemas = document["components"]["schemas"]
    roles = _least_roles()
    rows_by_tag: dict[str, list[tuple[str, ...]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            row = (
                f"`{method.upper()} {path}`",
                roles[operation["operationId"]],
                operation["description"],
                _request(operation, schemas),
                _reply(operation, schemas),
            )
            rows_by_tag.setdefault(operation["tags"][0], []).append(row)
    headings = ("Route", "Least role", "What it does", "Takes", "Reply")
    return "\n\n".join(f"### {tag.capitalize()}\n\n{table(headings, rows)}" for tag, rows in rows_by_tag.items())


def object_table() -> str:
    """Returns the fields of each object that a route replies with, or that is nested in a body or a reply."""
    document = api.get_openapi_schema()
    schemas = document["components"]["schemas"]
    operations = [operation for methods in document["paths"].values() for operation in methods.values()]
    bodies = {_body_name(operation) for operation in operations}
    parameter_sets = {name for name in schemas if name.endswith("Page")}
    receipt_types = TypeAdapter(AnyReceipt).json_schema()["$defs"]
    rows = [
        (_object_name(name), _fields(schema, schemas, mark_optional=name.endswith("In") or name in receipt_types))
        for name, schema in schemas.items()
        if "properties" in schema and name not in bodies | parameter_sets and not name.startswith("Items_")
    ]
    rows += [
        (_object_name(name), "One of " + ", ".join(_type(each, schemas) for each in schema["anyOf"]))
        for name, schema in schemas.items()
        if "anyOf" in schema
    ]
    return table(("Object", "Fields"), sorted(rows))


def _least_roles() -> dict[str, str]:
    """Returns the least role for each operation id. The document lacks roles, so they come from the routes' guards."""
    roles = {}
    for router in api._get_bound_routers():
        for view in router.path_operations.values():
            for operation in view.operations:
                [guard] = operation.auth_callbacks
                roles[api.get_openapi_operation_id(operation)] = guard.role.name.lower()
    return roles


def _request(operation: Json, schemas: Json) -> str:
    parts = []
    for place in ("query", "header"):
        names = [each["name"] for each in operation["parameters"] if each["in"] == place and each["name"] not in PAGING]
        if names:
            parts.append(f"{place.capitalize()}: {code_list(names)}")
    if body := _body_name(operation):
        parts.append(f"Body: {_fields(schemas[body], schemas, mark_optional=True)}")
    return ". ".join(parts)


def _reply(operation: Json, schemas: Json) -> str:
    [(status, response)] = operation["responses"].items()
    schema = response.get("content", {}).get("application/json", {}).get("schema")
    parts = [] if int(status) == 200 else [str(status)]
    if schema:
        parts.append(_type(schema, schemas) or "JSON object")
    return ", ".join(parts) or "Text"


def _body_name(operation: Json) -> str | None:
    if "requestBody" not in operation:
        return None
    return _referenced(operation["requestBody"]["content"]["application/json"]["schema"])


def _fields(schema: Json, schemas: Json, *, mark_optional: bool) -> str:
    fields = []
    for name, field in schema["properties"].items():
        mark = "?" if mark_optional and name not in schema.get("required", ()) else ""
        nested = _type(field, schemas)
        fields.append(f"`{name}{mark}` ({nested})" if nested else f"`{name}{mark}`")
    return ", ".join(fields)


def _type(schema: Json, schemas: Json) -> str:
    """Returns the name of the object or list of objects that the schema stands for, or "" for any other value."""
    if "items" in schema:
        item = _type(schema["items"], schemas)
        return f"list of {item}" if item else ""
    name = _referenced(schema)
    if name is None or not schemas[name].keys() & {"properties", "anyOf"}:
        return ""
    if name.startswith("Items_"):
        return f"List of {_type(schemas[name]['properties']['items']['items'], schemas) or 'JSON objects'}"
    return _object_name(name)


def _referenced(schema: Json) -> str | None:
    """Returns the name of the schema that this one refers to, also if it adds a default or allows null."""
    for each in (schema, *schema.get("allOf", ()), *schema.get("anyOf", ())):
        if "$ref" in each:
            return str(each["$ref"].rpartition("/")[2])
    return None


def _object_name(name: str) -> str:
    return OBJECT_NAMES.get(name) or name.removesuffix("Out").removesuffix("In")
