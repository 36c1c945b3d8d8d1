"""Arrow types that few of Arrow's own functions take, turned into those that all do."""

import pyarrow as pa


def _ordinary(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return _ordinary(kind.storage_type)
    if pa.types.is_dictionary(kind):
        is_plain = _ordinary(kind.value_type) == kind.value_type or pa.types.is_string_view(kind.value_type)
        values = _ordinary(kind.value_type)
        return pa.dictionary(kind.index_type, values, kind.ordered) if is_plain else values
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_ordinary(field.type)) for field in kind])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(kind.value_field.with_type(_ordinary(kind.value_type)), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        listed = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return listed(kind.value_field.with_type(_ordinary(kind.value_type)))
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def plain_columns(table: pa.Table) -> pa.Table:
    """Without the views of Polars, or extension types such as UUIDs and the intervals of pandas."""
    for number, field in enumerate(table.schema):
        if (kind := _ordinary(field.type)) != field.type:
            values = table.column(number)
            if pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(kind):
                values = pa.chunked_array([part.dictionary_decode() for part in values.chunks], field.type.value_type)
            table = table.set_column(number, field.with_type(kind), values.cast(kind)).replace_schema_metadata()
    return table
