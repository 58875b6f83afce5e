"""Erasure: takes rows out of every file of a store at once, and proves it with a signed frontier.

`selectors` reads a request, `doomed` and `cascade` find its rows, `rewrite`, `builds` and `traces`
stage the files that replace the old ones, and `publication` switches to them. `erase` runs these in
order. Readers meet only `frontier`, and writers only `exclusion`.
"""
