"""One set of rules for every table, whichever reader it came from.

    chunks  →  Cells  → (Survey) →  Cells, converted  → (Census) →  TableSchema  →  Rows

The survey and the census are sums over chunks, so the schema is the same in memory, in a stream
and on a cluster, and whatever the order of the rows.
"""
