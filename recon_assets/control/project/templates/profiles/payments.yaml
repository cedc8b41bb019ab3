version: 1
name: payments
description: The payments database against its copy in the lake.
source: {resource: core}
targets:
  lake: {resource: lake, schema: .}  # each entry of the folder is a table
equality: exact
# These apply to each table that has the column. A table with no `updated_at` is read whole.
version_column: updated_at
window: {column: updated_at, timezone: Asia/Riyadh, start: 2026-01-01}
schedule: {daily: "02:00"}
# Every table is compared by its primary key, with or without an entry here.
tables:
  payments: {sensitive: [debtor_iban]}
  "tmp_*": {skip: Scratch data that is never copied.}
