"""What each row of input is to the log: a new round, an outcome, a correction, a repeat or a fault.

`incoming` packs rows into events, and `match` takes one stream's. Each row has a key (`keys`), by which
`join` finds its round. `verdicts` says what each pair amounts to, and `refusals` words the faults. Rows that
are plainly all new need none of that (`bulk`). Nothing here changes a stream or the log.
"""
