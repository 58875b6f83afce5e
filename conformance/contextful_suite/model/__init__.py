"""The contract as plain functions, from a store, a caller and a call to the rows that come back.

`relation` is what a caller sees of one table, `tools` is what each tool makes of that, and
`revision` is what a write does to the claims before it. Nothing here touches a server.
"""
