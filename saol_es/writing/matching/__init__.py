"""What each row of input is to the log: a new round, an outcome, a correction, a repeat or a fault.

`incoming` makes events of rows, and `match` takes one stream's. Each row has a key (`identity`), by which
`stored` reads the rounds that it may be about. `join` pairs rows with rounds, `verdicts` says what each pair
amounts to, and `refusals` words the faults. A batch that is plainly all new, or all copies, needs none of
that (`bulk`). Nothing here changes a stream or the log.
"""
