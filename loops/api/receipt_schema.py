"""The API's reply type for a receipt. The OpenAPI document describes its keys, but they are not validated."""

from typing import Any

from pydantic import GetJsonSchemaHandler, RootModel, TypeAdapter
from pydantic.json_schema import JsonSchemaValue

from loops.cycle.settle.receipt_types import AnyReceipt


class ReceiptOut(RootModel[dict[str, Any]]):
    """A receipt exactly as it was signed. Another version of Looptower may have written it with other keys."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: object, handler: GetJsonSchemaHandler, /) -> JsonSchemaValue:
        return handler(TypeAdapter(AnyReceipt).core_schema) | {"title": "Receipt", "description": cls.__doc__}
