"""What a table's policy must satisfy: on its own, and against the columns that have landed."""

from contextful_ref.base.errors import ContextfulError, Refusal
from contextful_ref.base.quoting import lowercase
from contextful_ref.manifest.blocks import Table
from contextful_ref.manifest.schema import Columns
from contextful_ref.policy import masks, zones
from contextful_ref.policy.predicates import parse_condition, parse_predicate

# spec: authority.mask.masks-per-table
MAX_COLUMN_ENTRIES = 128


def check_declared(table: Table) -> None:
    policy = table.policy
    if policy.rows is not None:
        parse_predicate(policy.rows.predicate)
        for exception in policy.rows.exception:
            parse_condition(exception.when)
            parse_predicate(exception.predicate)

    if len(policy.columns) > MAX_COLUMN_ENTRIES:
        raise ContextfulError(f"a policy has entries for {MAX_COLUMN_ENTRIES} columns at most")
    if len(set(map(lowercase, policy.columns))) < len(policy.columns):
        raise ContextfulError("two of the policy's columns differ by case alone")
    declared = table.column_types()
    for name, column in policy.columns.items():
        masks.masks_of(column)
        if column.except_when is not None:
            parse_condition(column.except_when)
        if name in declared:
            masks.check_type(name, column, declared[name])

    zones.check_allow_set(policy.zone.allow)
    if table.class_ is not None:
        masks.check_class(table.class_)
    floored = table.class_ == "phi" and not policy.zone.protected_class_override
    # spec: authority.place.floor-widened
    if floored and not zones.within_pair(policy.zone.allow):
        raise Refusal(
            "EnforceProtectedFloorWidened",
            f"a `phi` table stays within {' and '.join(zones.FAIL_CLOSED_PAIR)}, "
            "unless it sets protected_class_override",
        )


def check_landed(table: Table, columns: Columns) -> None:
    """A misspelt column must refuse the read: ignoring it would release what it was to hide."""
    types = {lowercase(column.name): column.type for column in columns}
    policy = table.policy
    for name, column in policy.columns.items():
        for needed in filter(None, (name, column.selector)):
            # spec: authority.mask.absent-column
            if lowercase(needed) not in types:
                raise Refusal(
                    "EnforceMaskOnAbsentColumn", f"`{table.name}` has no column `{needed}`"
                )
        if column.selector and types[lowercase(column.selector)].sql != "VARCHAR":
            raise ContextfulError(f"`{column.selector}` of `{table.name}` must be text")
        masks.check_type(name, column, types[lowercase(name)])

    rows = policy.rows
    texts = [rows.predicate, *(each.predicate for each in rows.exception)] if rows else []
    named = {name for text in texts for name in parse_predicate(text).columns}
    for name in sorted(named | set(filter(None, [policy.zone.column]))):
        if lowercase(name) not in types:
            raise ContextfulError(f"the policy of `{table.name}` names an absent column, `{name}`")
