"""Erasure: takes rows out of every file of a store at once, and proves it with a signed frontier.

`selectors` reads a request, `erasure_set` and `cascade` find its rows, and `rewrite`, `builds` and
`traces` stage the files that replace the old ones. `erase` runs these in order, and the package
`frontier` switches the store to the staged files.
"""
