"""Faults of graph mode and XLA."""

#: XLA's ways of refusing a string or a lookup table.
XLA_TEXT_ERRORS = (
    r"unsupported operations when trying to compile.{0,3000}?(DT_STRING|String|LookupTable|HashTable)",
    r"RET_CHECK failure.{0,300}variable\.var\(\)",
    r"Trying to access resource.{0,300}located in device",
)
